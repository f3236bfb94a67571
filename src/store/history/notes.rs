//! The caveats that accompany a lot's counts.

use seedsort_core::sorting::SortCounters;

use super::rows::LotRow;

/// The note on every lot that defines "rejected".
pub const REJECTED_DEFINITION: &str = "Rejected means a confirmed valve pulse, not a verified removal: \
    no sensor checks that the kernel left the product.";

/// Builds the caveats for a buyer of the lot. The last note is always `REJECTED_DEFINITION`.
pub(super) fn build_notes(row: &LotRow) -> Vec<String> {
    let SortCounters { missed, unsorted_mm, .. } = row.lot.counters;
    let mut notes = Vec::new();
    if row.has_backlog {
        notes.push("Out of date: the database could not be written, and newer records of this lot are waiting in its backlog file.".to_owned());
    }
    let unrecorded_count =
        row.interruptions.saturating_sub(row.loaded_interruptions + row.empty_interruptions);
    let interruptions = [
        (
            row.loaded_interruptions,
            "with seed on the belt. That seed went unsorted, and the counts since the last save are missing",
        ),
        (row.empty_interruptions, "while the belt was empty"),
        (unrecorded_count, "with no record of whether seed was on the belt"),
    ];
    for (count, circumstance) in interruptions.into_iter().filter(|(count, _)| *count > 0) {
        let times = if count == 1 { "once".to_owned() } else { format!("{count} times") };
        notes.push(format!(
            "Interrupted {times}: seedsort ended without a shutdown {circumstance}."
        ));
    }
    if row.lot.dry {
        notes.push("Some or all of this lot was a dry run. No valve opened then, and kernels counted as rejected during it stayed in the product.".to_owned());
    }
    if missed > 0 {
        notes.push(format!(
            "{missed} kernels were missed: they were to be ejected, but no valve pulse was confirmed for them, so they may be in the product."
        ));
    }
    if unsorted_mm > 0.0 {
        notes.push(format!(
            "{:.0} mm of belt may have carried seed past the nozzles unsorted.",
            unsorted_mm.ceil()
        ));
    }
    notes.push(REJECTED_DEFINITION.to_owned());
    notes
}
