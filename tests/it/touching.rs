//! Splitting of touching kernels, and the kernel size estimate.

use seedsort_core::units::to_f64;

use crate::support::belt::{BAD_SPECTRUM, BELT_SPECTRUM, GOOD_SPECTRUM, SLOTS_TOML, SyntheticBelt};
use crate::support::simulation::Simulation;
use crate::support::{TestWorkspace, external_tools, join_columns};

/// Draws a disc of radius 6 (113 pixels) at each `(line, pixel, spectrum)`.
fn draw_discs(centres: &[(usize, usize, [f32; 4])]) -> SyntheticBelt {
    add_discs(SyntheticBelt::new(60, 40), centres)
}

fn add_discs(mut belt: SyntheticBelt, centres: &[(usize, usize, [f32; 4])]) -> SyntheticBelt {
    for &(line, pixel, spectrum) in centres {
        for row_offset in 0..=12_usize {
            let half_width = (36 - row_offset.abs_diff(6).pow(2)).isqrt();
            belt = belt.with_rectangle(
                line + row_offset - 6..line + row_offset - 5,
                pixel - half_width..pixel + half_width + 1,
                spectrum,
            );
        }
    }
    belt
}

fn replay_outcomes(belt: &SyntheticBelt, keys: &str, extra_line_config: &str) -> Vec<String> {
    let workspace = belt.to_workspace();
    workspace.edit("recipe/recipe.toml", "[model]", &format!("{keys}\n[model]"));
    workspace.write("line.toml", workspace.read("line.toml") + extra_line_config);
    workspace.run_json("replay lot --config line.toml --kernels k.csv");
    join_columns(&workspace.read_table("k.csv"), "fate reason")
}

#[test]
fn each_kernel_of_a_chain_is_classified_separately_in_free_flow() {
    let chain =
        draw_discs(&[(10, 10, GOOD_SPECTRUM), (18, 19, BAD_SPECTRUM), (30, 21, GOOD_SPECTRUM)]);
    let separated = ["accepted", "rejected class", "accepted"];
    assert_eq!(replay_outcomes(&chain, "kernel_pixels = 113", ""), separated);
    assert_eq!(replay_outcomes(&chain, "", ""), separated, "before any size is known");
    assert_eq!(replay_outcomes(&chain, "max_pixels = 200", ""), separated);
    assert_eq!(replay_outcomes(&chain, "split = true", ""), separated);
    assert_eq!(replay_outcomes(&chain, "split = false", ""), ["accepted"]);
    assert_eq!(replay_outcomes(&chain, "", SLOTS_TOML), ["rejected double"]);
    assert_eq!(replay_outcomes(&chain, "kernel_pixels = 113\nsplit = false", ""), ["accepted"]);
    assert_eq!(replay_outcomes(&chain, "kernel_pixels = 113", SLOTS_TOML), ["rejected double"]);
    assert_eq!(
        replay_outcomes(&chain, "kernel_pixels = 113\nsplit = true", SLOTS_TOML),
        ["rejected double", "rejected double", "accepted"]
    );
}

#[test]
fn a_hole_or_a_tip_is_not_split_and_a_clump_is_rejected() {
    let keys = "kernel_pixels = 150";
    let holed = draw_discs(&[(20, 15, GOOD_SPECTRUM), (20, 21, GOOD_SPECTRUM)]).with_rectangle(
        18..23,
        16..21,
        BELT_SPECTRUM,
    );
    let tipped = draw_discs(&[(20, 15, GOOD_SPECTRUM)])
        .with_rectangle(20..21, 21..24, GOOD_SPECTRUM)
        .with_rectangle(18..23, 24..29, GOOD_SPECTRUM);
    assert_eq!(
        [replay_outcomes(&holed, keys, ""), replay_outcomes(&tipped, keys, "")],
        [["accepted"]; 2]
    );
    let bent = SyntheticBelt::new(60, 40)
        .with_rectangle(10..32, 5..14, GOOD_SPECTRUM)
        .with_rectangle(10..19, 5..27, GOOD_SPECTRUM);
    let clump = SyntheticBelt::new(60, 40).with_rectangle(10..32, 5..27, GOOD_SPECTRUM);
    assert_eq!(
        [replay_outcomes(&bent, keys, ""), replay_outcomes(&clump, keys, "")],
        [["rejected double"]; 2]
    );
    assert_eq!(replay_outcomes(&bent, "", ""), ["rejected double"], "before any size is known");
}

#[test]
fn a_ring_of_kernels_is_split_and_a_kernel_with_a_hole_in_a_chain_is_not() {
    let ring =
        draw_discs(&[(14, 13, GOOD_SPECTRUM), (14, 25, BAD_SPECTRUM), (24, 19, GOOD_SPECTRUM)]);
    let holed =
        draw_discs(&[(10, 10, GOOD_SPECTRUM), (18, 19, BAD_SPECTRUM), (30, 21, GOOD_SPECTRUM)])
            .with_rectangle(17..20, 18..21, BELT_SPECTRUM);
    let single =
        draw_discs(&[(20, 15, GOOD_SPECTRUM)]).with_rectangle(19..22, 14..17, BELT_SPECTRUM);
    for keys in ["", "kernel_pixels = 113", "kernel_pixels = 80"] {
        assert_eq!(replay_outcomes(&single, keys, ""), ["accepted"]);
        for belt in [&ring, &holed] {
            assert_eq!(replay_outcomes(belt, keys, ""), ["accepted", "rejected class", "accepted"]);
        }
    }
}

/// Draws one good rectangle for each `[lines, pixels]`, in sequence along the belt.
fn draw_rectangles(sizes: &[[usize; 2]]) -> SyntheticBelt {
    let line_count = 2 + sizes.iter().map(|[lines, _]| lines + 2).sum::<usize>();
    let mut belt = SyntheticBelt::new(line_count, 100);
    let mut top = 2;
    for [lines, pixels] in sizes {
        belt = belt.with_rectangle(top..top + lines, 2..2 + pixels, GOOD_SPECTRUM);
        top += lines + 2;
    }
    belt
}

/// Returns the indices of the rectangles rejected as `double`. All others must be accepted.
fn find_doubles(groups: &[(usize, [usize; 2])], keys: &str) -> Vec<usize> {
    let sizes: Vec<_> = groups.iter().flat_map(|&(count, size)| vec![size; count]).collect();
    let workspace = draw_rectangles(&sizes).to_workspace();
    workspace.edit("recipe/recipe.toml", "[model]", &format!("{keys}\n[model]"));
    workspace.run_json("replay lot --recipe recipe --kernels k.csv");
    let reasons = join_columns(&workspace.read_table("k.csv"), "reason");
    assert_eq!(reasons.len(), sizes.len());
    assert!(reasons.iter().all(|reason| reason.is_empty() || reason == "double"), "{reasons:?}");
    (0..reasons.len()).filter(|&index| reasons[index] == "double").collect()
}

#[test]
fn a_convex_clump_is_rejected_by_the_estimated_size() {
    let (kernel, clump) = ([10, 10], [18, 18]);
    assert_eq!(find_doubles(&[(8, kernel), (1, clump), (8, kernel)], ""), [8]);
    assert_eq!(find_doubles(&[(8, kernel), (1, clump)], "split = false"), [0; 0]);
    assert_eq!(find_doubles(&[(8, kernel), (1, clump)], "max_pixels = 400"), [0; 0]);
}

#[test]
fn fragments_a_seam_and_a_mat_do_not_bias_the_estimated_size() {
    let (kernel, clump) = ([10, 10], [18, 18]);
    let with_fragments = [(2, kernel), (6, [3, 4])].repeat(8);
    assert_eq!(find_doubles(&[&with_fragments[..], &[(1, clump)]].concat(), ""), [64]);
    let seams = [(8, kernel), (70, [4, 90]), (1, clump), (1, kernel)];
    assert_eq!(find_doubles(&seams, ""), Vec::from_iter(8..79));
    let mat = [(16, kernel), (1, [90, 90]), (16, kernel), (1, clump)];
    assert_eq!(find_doubles(&mat, ""), [16, 33]);
}

#[test]
fn the_estimated_size_follows_a_change_of_lot() {
    let (small, large) = ([6, 6], [12, 12]);
    assert_eq!(find_doubles(&[(64, small), (40, large)], ""), Vec::from_iter(64..80));
    assert_eq!(find_doubles(&[(64, large), (56, small), (1, large)], ""), [120]);
    // Small kernels are split at once, while the estimate is still four times too large.
    let belt = (0..8).fold(SyntheticBelt::new(260, 40), |belt, index| {
        belt.with_rectangle(2 + 24 * index..24 * (index + 1), 5..27, GOOD_SPECTRUM)
    });
    let belt = add_discs(belt, &[(210, 10, GOOD_SPECTRUM), (218, 19, BAD_SPECTRUM)]);
    assert_eq!(replay_outcomes(&belt, "", "")[8..], ["accepted", "rejected class"]);
}

#[test]
fn a_recording_replays_with_the_size_estimate_of_its_line() {
    let workspace = draw_rectangles(&[[18, 18], [18, 18]]).to_workspace();
    let position_rows = (0..42).map(|line| {
        let kernel_pixels = if line < 22 { 100 } else { 300 };
        format!("{line},{line},0,0,,{kernel_pixels}\n")
    });
    let header = "line,camera_line,position_mm,unix_s,slot_mm,kernel_pixels\n";
    workspace
        .write("lot/lot.positions.csv", header.to_owned() + &position_rows.collect::<String>());
    workspace.run_json("replay lot --recipe recipe --kernels k.csv");
    assert_eq!(
        join_columns(&workspace.read_table("k.csv"), "fate reason"),
        ["rejected double", "accepted"]
    );

    // Format 1 recordings may lack the column.
    let position_rows: String = (0..42).map(|line| format!("{line},{line},0,0,\n")).collect();
    workspace.write("lot/lot.positions.csv", header.replace(",kernel_pixels", "") + &position_rows);
    assert_eq!(workspace.run_json("replay lot --recipe recipe")["accepted"], 2);
}

#[test]
fn simulated_pairs_are_counted_singly_at_any_speed() {
    for speed in [250, 500, 1000] {
        let overrides = format!(
            "belt.speed_mm_s = {speed}\n[simulator]\nspeed_mm_s = {speed}\ntouching_share = 1"
        );
        let outcome = Simulation::with_recipe(5.0, &overrides, |recipe| {
            recipe.segment.kernel_pixels = Some(260)
        })
        .run();
        let seeds = outcome.trace.seeds.iter().map(|(seed, _)| seed);
        let pairs: Vec<_> = seeds.filter(|seed| seed.is_touching).collect();
        let is_single = |seed| {
            outcome
                .get_seed_records(seed)
                .filter(|record| {
                    to_f64(record.geometry.pixel_count) < 1.2 * 385.0 * 500.0 / to_f64(speed)
                })
                .count()
                == 1
        };
        let (separated_count, ground_truth) =
            (pairs.iter().filter(|seed| is_single(seed)).count(), outcome.ground_truth);
        let uncounted =
            (ground_truth.bad + ground_truth.good).abs_diff(outcome.summary.counters.kernels);
        println!(
            "{speed} mm/s: {separated_count} of {} pairs; {uncounted} kernels uncounted; {ground_truth:?}",
            pairs.len()
        );
        assert!(
            pairs.len() > 150
                && 100 * separated_count >= 95 * pairs.len()
                && 20 * uncounted <= pairs.len() as u64
        );
        assert!(100 * ground_truth.bad_removed >= 99 * ground_truth.bad, "{ground_truth:?}");
    }
}

#[test]
fn no_real_kernel_of_maize_is_split() {
    let Some((shared, python)) =
        external_tools::find_shared_directory().zip(external_tools::find_python())
    else {
        return;
    };
    let workspace: TestWorkspace = python.create_maize_workspace(&shared, "pockets --slots 12");
    let extracted = workspace.run_json("extract lot --out split.csv");
    assert!(
        extracted["segment"]["kernel_pixels"].is_u64() && extracted["in_doubt"] == 0,
        "{extracted}"
    );
    assert_eq!(
        extracted["kernels"],
        workspace.run_json("replay lot --recipe recipes/pockets-cnn-atm")["kernels"]
    );
}
