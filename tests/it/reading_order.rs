//! Joins laboratory results to the kernels of a tray, in reading order or by `kernel` number.

use crate::support::belt::{GOOD_SPECTRUM, SyntheticBelt};
use crate::support::{TestWorkspace, join_columns, parse_cell};

const JOIN_COMMAND: &str = "extract lot --recipe recipe --out s.csv --labels lab.csv";
/// The offset of each kernel from its row, in lines, in reading order.
const JITTER_LINES: [usize; 12] = [3, 0, 2, 1, 1, 3, 0, 2, 2, 1, 3, 0];

/// Creates a tray of 3 rows of 4 kernels.
fn create_tray(offset_lines: [usize; 12]) -> TestWorkspace {
    let add_kernel = |belt: SyntheticBelt, (index, offset): (usize, usize)| {
        let line = 4 + 24 * (index / 4) + offset;
        let pixel = 4 + 14 * (index % 4);
        belt.with_rectangle(line..line + 8, pixel..pixel + 7, GOOD_SPECTRUM)
    };
    offset_lines.into_iter().enumerate().fold(SyntheticBelt::new(76, 60), add_kernel).to_workspace()
}

/// Writes a table whose `oil` is the index in reading order, and whose key is `prefix` + number.
fn write_labels(
    workspace: &TestWorkspace,
    column: &str,
    prefix: &str,
    numbers: std::ops::Range<usize>,
) {
    let rows = numbers.enumerate().map(|(index, number)| format!("{prefix}{number},{index}\n"));
    workspace.write("lab.csv", format!("{column},oil\n{}", rows.collect::<String>()));
}

fn assert_joined_in_reading_order(workspace: &TestWorkspace, options: &str) {
    assert_eq!(workspace.run_json(&format!("{JOIN_COMMAND} {options}"))["labels"]["matched"], 12);
    for row in workspace.read_table("s.csv") {
        let index = 4.0 * (parse_cell(&row, "first_line") / 24.0).floor()
            + (parse_cell(&row, "first_pixel") / 14.0).floor();
        assert_eq!(parse_cell(&row, "oil"), index);
        assert_eq!(row["reading_order"], format!("R{}", index + 1.0));
    }
}

#[test]
fn results_are_joined_in_reading_order_when_it_is_stated() {
    let workspace = create_tray(JITTER_LINES);
    for (column, prefix, options) in [
        ("reading_order", "", ""),
        ("reading_order", "R", ""),
        ("kernel", "", "--numbering reading"),
    ] {
        write_labels(&workspace, column, prefix, 1..13);
        assert_joined_in_reading_order(&workspace, options);
    }
    assert!(workspace.read("s.kernels/lot.svg").contains(">R12</text>"));
    for (numbers, cause) in [(0..12, "starts at 1"), (1..12, "ends at 11"), (1..14, "ends at 13")] {
        write_labels(&workspace, "reading_order", "", numbers);
        workspace.assert_fails(JOIN_COMMAND, &["lab.csv", cause]);
    }
}

#[test]
fn bare_numbers_are_refused_if_the_orders_differ() {
    for (offset_lines, numbers) in [(JITTER_LINES, 0..12), (JITTER_LINES, 1..13), ([0; 12], 1..9)] {
        let workspace = create_tray(offset_lines);
        write_labels(&workspace, "kernel", "", numbers);
        workspace.assert_fails(JOIN_COMMAND, &["lab.csv", "ambiguous", "--numbering reading"]);
        workspace.run_json(&format!("{JOIN_COMMAND} --numbering detection"));
    }
    let workspace = create_tray([0; 12]);
    write_labels(&workspace, "kernel", "", 0..12);
    assert_joined_in_reading_order(&workspace, "");
}

#[test]
fn a_table_made_from_the_output_of_extract_needs_no_option() {
    let workspace = create_tray(JITTER_LINES);
    workspace.run_json("extract lot --recipe recipe --out first.csv");
    for column in ["first_line", "reading_order"] {
        let rows =
            join_columns(&workspace.read_table("first.csv"), &format!("kernel {column} kernel"));
        workspace.write(
            "lab.csv",
            format!("kernel {column} oil\n{}", rows.join("\n")).replace(' ', ","),
        );
        workspace.run_json(JOIN_COMMAND);
        let rows = workspace.read_table("s.csv");
        assert_eq!(join_columns(&rows, "oil"), join_columns(&rows, "kernel"));
    }
}

#[test]
fn a_tray_with_a_kernel_between_rows_has_no_reading_order() {
    let workspace = create_tray([0, 12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    for column in ["reading_order", "kernel"] {
        write_labels(&workspace, column, "", 1..13);
        workspace.assert_fails(JOIN_COMMAND, &["rows are ambiguous", "--numbering detection"]);
    }
}
