//! `SeedsortQueue.st`, parsed by blark and executed by the interpreter in `tests/peers`.

use serde_json::json;

use crate::support::{TestWorkspace, external_tools};

#[test]
fn the_plc_block_has_valid_names_and_handles_wraps_in_32_and_64_bit_arithmetic() {
    let Some(python) = external_tools::find_python() else { return };
    let workspace = TestWorkspace::new();
    workspace.write("block.st", include_str!("../../firmware-interface/plc/SeedsortQueue.st"));
    let output = python.run_json(&workspace, "run_queue_block.py", "block.st");
    let no_findings = json!({
        "reserved_names": [],
        "duplicate_names": [],
        "undeclared_names": [],
        "unassigned_differences": [],
    });
    assert_eq!(output["findings"], no_findings);

    // Each valve follows its blast's edges by 2 scans. Blast 2 arrives after its last chance.
    let open_scans = [12..17, 32..37, 0..0, 52..62].map(Vec::from_iter);
    let expected = json!({
        "open_scans": open_scans,
        // The last poll is in scan 70, and the watchdog is 20 scans.
        "feed_scans": Vec::from_iter(1..90),
        "reports": [
            { "blast": 0, "outcome": 0 },
            { "blast": 1, "outcome": 0 },
            { "blast": 2, "outcome": 1 },
            { "blast": 3, "outcome": 0 },
        ],
    });
    let scenarios = output["scenarios"].as_object().unwrap();
    assert_eq!(scenarios.len(), 32);
    for (name, actual) in scenarios {
        assert_eq!(actual, &expected, "{name}");
    }
}
