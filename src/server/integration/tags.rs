//! Status tags, shared by Sparkplug and OPC UA.

use az::SaturatingAs;
use seedsort_core::sorting::{RejectReason, SortCounters};
use seedsort_supervisor::{AlarmKind, Status};
use strum::VariantArray;

use crate::tag_value::TagValue::{self, Boolean, Float, Integer, Text};

/// Converts `status` to tags. The names, their order and their types are the same for every status.
pub(crate) fn build_tags(status: &Status) -> Vec<(String, TagValue)> {
    let Status { state, stop_reason, recipe, lot, alarms, recent, .. } = status;
    let to_tag_value = |count: u64| Integer(count.saturating_as());
    let stop_cause = stop_reason.as_ref().or(status.blocking_fault.as_ref());
    let highest_alarm = alarms.iter().find(|alarm| alarm.active && alarm.shelved_s.is_none());
    let fixed_tags = [
        ("State/Number", Integer(*state as i64)),
        ("State/Name", Text(format!("{state:?}"))),
        ("State/Cause", Integer(stop_cause.map_or(0, |stop_cause| stop_cause.code as i64))),
        (
            "State/CauseText",
            Text(stop_cause.map_or("", |stop_cause| stop_cause.error.cause()).to_owned()),
        ),
        ("State/FeedPermit", Boolean(status.feed_permit)),
        ("State/ProductOk", Boolean(status.product_ok)),
        ("State/BeltEmpty", Boolean(status.belt_empty)),
        ("State/Maintenance", Boolean(status.maintenance)),
        ("State/DryRun", Boolean(status.dry_run)),
        ("State/Seconds", Integer(status.seconds.saturating_as())),
        ("Recent/BeltSpeedMmS", Float(status.belt_speed_mm_s)),
        ("Recent/KernelsPerSecond", Float(recent.kernels_per_second)),
        ("Recent/RejectRate", Float(status.reject_rate)),
        ("Recipe/Name", Text(recipe.name.clone())),
        ("Recipe/Number", Integer(recipe.number.map_or(-1, i64::from))),
        ("Recipe/Sensitivity", Integer(status.sensitivity.value().into())),
        ("Lot/Name", Text(lot.name.clone())),
        (
            "Lot/Began",
            Text(lot.started_at.map(|start_time| format!("{start_time:.3}")).unwrap_or_default()),
        ),
        ("Lot/Dry", Boolean(lot.dry)),
        ("Alarms/Unacknowledged", Boolean(alarms.iter().any(|alarm| !alarm.acknowledged))),
        (
            "Alarms/MostUrgent",
            Text(highest_alarm.map_or("", |alarm| alarm.error.cause()).to_owned()),
        ),
    ];
    let mut tags = fixed_tags.map(|(name, value)| (name.to_owned(), value)).to_vec();
    for (prefix, counters) in [("Lot", &lot.counters), ("Total", &status.total)] {
        let SortCounters { kernels, accepted, rejected, missed, lines_lost, unsorted_mm, .. } =
            *counters;
        let counts = [
            ("Kernels", kernels),
            ("Accepted", accepted),
            ("Rejected", rejected),
            ("Missed", missed),
            ("LinesLost", lines_lost),
        ];
        tags.extend(counts.map(|(name, value)| (format!("{prefix}/{name}"), to_tag_value(value))));
        tags.push((format!("{prefix}/UnsortedMm"), Float(unsorted_mm)));
    }
    let reasons = RejectReason::ALL.iter().zip(lot.counters.reasons);
    tags.extend(
        reasons.map(|(reason, kernels)| (format!("Lot/Reasons/{reason}"), to_tag_value(kernels))),
    );
    tags.extend(
        AlarmKind::VARIANTS
            .iter()
            .map(|&name| (format!("Alarms/Active/{name}"), Boolean(status.has_alarm(name)))),
    );
    tags
}

/// Returns the tags of `current` that differ from `previous`, and stores `current` in `previous`.
pub(crate) fn diff_tags(
    previous: &mut Vec<(String, TagValue)>,
    current: Vec<(String, TagValue)>,
) -> Vec<(String, TagValue)> {
    let changed =
        current.iter().enumerate().filter(|&(index, tag)| previous.get(index) != Some(tag));
    let changed = changed.map(|(_, tag)| tag.clone()).collect();
    *previous = current;
    changed
}
