//! Lot reports, as printable HTML and as CSV.

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use seedsort_core::error::Result;
use seedsort_core::sorting::{RejectReason, SortCounters};
use seedsort_core::units::to_f64;
use seedsort_io::table::escape_formula;

pub use super::history::REJECTED_DEFINITION;
use super::history::{HistoryReader, LotRecord, LotRow, LotSettingsRow, MAX_EVENTS};
pub use super::local_time::format_local_time;

const STYLE: &str = concat!(
    include_str!("../training/report/style.css"),
    "code { display: block; min-width: 16ch; } td.text { overflow-wrap: anywhere; } tr { break-inside: avoid; }
     h2 { break-after: avoid; } @media print { body { margin: 0; font-size: 10pt; } }"
);
const COLUMNS: &str = "id name began ended interruptions dry kernels accepted rejected missed specks lines lines_lost \
    unsorted_mm recipe recipe_sha256 model_sha256 sensitivity";
/// The columns that follow the `reason_*` columns.
const LAST_COLUMNS: [&str; 3] = ["loaded_interruptions", "empty_interruptions", "notes"];

fn format_stored_time(stored: &str) -> String {
    format_local_time(stored.parse().ok())
}

fn format_percent(part: u64, total: u64) -> String {
    if total == 0 { String::new() } else { format!("{:.2}%", 100.0 * to_f64(part) / to_f64(total)) }
}

/// Renders one CSV row for each lot. If a lot used several settings, each settings column lists
/// all values in order, separated by `" | "`.
pub fn render_csv<'a>(
    history: &HistoryReader,
    lots: impl IntoIterator<Item = &'a LotRow>,
) -> Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    let reasons = RejectReason::ALL.map(|reason| format!("reason_{reason}"));
    writer
        .serialize((COLUMNS.split_whitespace().collect::<Vec<_>>(), reasons, LAST_COLUMNS))
        .expect("writing to a Vec cannot fail");
    for LotRow {
        id,
        lot,
        ended,
        interruptions,
        loaded_interruptions,
        empty_interruptions,
        notes,
        ..
    } in lots
    {
        let settings = history.list_lot_settings(*id)?;
        let SortCounters { kernels, accepted, rejected, missed, specks, lines, lines_lost, .. } =
            lot.counters;
        let join_settings = |format_cell: fn(&LotSettingsRow) -> String| {
            escape_formula(&settings.iter().map(format_cell).collect::<Vec<_>>().join(" | "))
        };
        let row = (
            (
                id,
                escape_formula(&lot.name),
                format_local_time(lot.started_at),
                ended.as_deref().map(format_stored_time),
                interruptions,
                lot.dry,
            ),
            [kernels, accepted, rejected, missed, specks, lines, lines_lost],
            lot.counters.unsorted_mm.ceil(),
            join_settings(|setting| setting.recipe.clone()),
            join_settings(|setting| setting.recipe_sha256.clone()),
            join_settings(|setting| setting.model_sha256.clone()),
            join_settings(|setting| setting.sensitivity.to_string()),
            lot.counters.reasons,
            (loaded_interruptions, empty_interruptions, notes.join(" ")),
        );
        writer.serialize(row).expect("writing to a Vec cannot fail");
    }
    Ok(writer.into_inner().expect("writing to a Vec cannot fail"))
}

/// States how many of the lot's kernels a table omits, if any.
fn render_omission(
    counters: &SortCounters,
    listed_counts: impl Iterator<Item = u64>,
    missing_property: &str,
) -> Markup {
    let omitted_count = counters.kernels.saturating_sub(listed_counts.sum());
    html! { @if omitted_count > 0 { p { (omitted_count) " kernels have no recorded " (missing_property) "." } } }
}

/// Renders the report of one lot as a self-contained HTML document.
pub fn render_html(record: &LotRecord) -> String {
    let LotRecord { row, settings, periods, .. } = record;
    let lot = &row.lot;
    let counters = &lot.counters;
    let title =
        if lot.name.is_empty() { "Unnamed lot".to_owned() } else { format!("Lot {}", lot.name) };
    let counts = [
        ("Kernels", counters.kernels),
        ("Accepted", counters.accepted),
        ("Rejected", counters.rejected),
        ("Missed", counters.missed),
    ];
    let period_rows = periods.iter().map(|period| RateRow {
        label: format_local_time(Timestamp::from_second(period.unix_s).ok()),
        kernels: period.kernels,
        rejected: period.rejected,
        missed: period.missed,
    });
    let lane_rows = lot.lanes.0.iter().enumerate().map(|(lane_index, lane)| RateRow {
        label: lane_index.to_string(),
        kernels: lane.kernels,
        rejected: lane.rejected,
        missed: lane.missed,
    });
    let alarm_rows = record.alarms.iter().rev().map(|alarm| EventRow {
        time: &alarm.time,
        actor: alarm.actor.as_deref(),
        description: format!("{} {}: {}", alarm.name, alarm.event, alarm.cause),
    });
    let change_rows = record.changes.iter().rev().map(|change| {
        let error_suffix =
            change.error.as_ref().map_or(String::new(), |cause| format!(" (refused: {cause})"));
        let description = format!("{}{error_suffix}", change.description);
        EventRow { time: &change.time, actor: Some(&change.actor), description }
    });
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (title) }
                dl {
                    dt { "Record" } dd { (row.id) }
                    dt { "Began" } dd { (format_local_time(lot.started_at)) }
                    dt { "Ended" } dd { (row.ended.as_deref().map_or("not yet".to_owned(), format_stored_time)) }
                    dt { "Camera lines" } dd { (counters.lines) ", and " (counters.lines_lost) " lost" }
                    dt { "Specks" } dd { (counters.specks) }
                }
                ul.notes { @for note in &row.notes { li { (note) } } }
                .pair {
                    div {
                        h2 { "Outcomes" }
                        table #fates {
                            @for (name, count) in counts { tr { th { (name) } td { (count) } td { (format_percent(count, counters.kernels)) } } }
                            @for (grade, &count) in counters.outlets.iter().enumerate().skip(1).filter(|(_, count)| **count > 0) {
                                tr { th { "Of the rejected, to grade " (grade) } td { (count) } td { (format_percent(count, counters.kernels)) } }
                            }
                        }
                    }
                    div {
                        h2 { "Reasons, of rejected and missed kernels" }
                        table {
                            @for (reason, count) in RejectReason::ALL.iter().zip(counters.reasons).filter(|(_, count)| *count > 0) {
                                tr { th { (reason) } td { (count) } td { (format_percent(count, counters.kernels)) } }
                            }
                        }
                    }
                }
                h2 { "Sorted with" }
                .scroll {
                    table {
                        tr { th { "Recipe" } th { "Sensitivity" } th { "Kernels" } th.text { "SHA-256 of the recipe and the model" } }
                        @for setting in settings {
                            tr {
                                td.text { (setting.recipe) } td { (setting.sensitivity) } td { (setting.kernels) }
                                td.text.small { code { (setting.recipe_sha256) br; (setting.model_sha256) } }
                            }
                        }
                    }
                }
                (render_omission(counters, settings.iter().map(|setting| setting.kernels), "recipe"))
                .pair {
                    (render_rate_table("Over time", "From", period_rows))
                    (render_rate_table("By lane", "Lane", lane_rows))
                }
                (render_omission(counters, periods.iter().map(|period| period.kernels), "time"))
                (render_omission(counters, lot.lanes.0.iter().map(|lane| lane.kernels), "lane"))
                @if counters.outlets[1..].iter().any(|&count| count > 0) { p { "By lane, Rejected excludes the kernels that went to a grade." } }
                (render_event_table("Alarms", record.are_alarms_pruned, alarm_rows.collect()))
                (render_event_table("Changes", record.are_changes_pruned, change_rows.collect()))
            }
        }
    };
    page.into_string()
}

/// A row of a table of reject rates.
struct RateRow {
    label: String,
    kernels: u64,
    rejected: u64,
    missed: u64,
}

fn render_rate_table(
    title: &str,
    key_heading: &str,
    rows: impl Iterator<Item = RateRow>,
) -> Markup {
    html! {
        .scroll {
            h2 { (title) }
            table {
                tr { th { (key_heading) } th { "Kernels" } th { "Rejected" } th { "Share" } th { "Missed" } }
                @for RateRow { label, kernels, rejected, missed } in rows {
                    tr { td.text { (label) } td { (kernels) } td { (rejected) } td { (format_percent(rejected, kernels)) } td { (missed) } }
                }
            }
        }
    }
}

/// A row of a table of alarms or changes.
struct EventRow<'a> {
    /// In RFC 3339.
    time: &'a str,
    actor: Option<&'a str>,
    description: String,
}

fn render_event_table(title: &str, is_pruned: bool, rows: Vec<EventRow<'_>>) -> Markup {
    html! {
        h2 { (title) }
        @if is_pruned { p { "Older entries may have been deleted, by store.keep_rows." } }
        @else if rows.is_empty() { p { "None recorded." } }
        @if rows.len() == MAX_EVENTS as usize { p { "These are the last " (MAX_EVENTS) "." } }
        table {
            @for EventRow { time, actor, description } in rows {
                tr { td.text { (format_stored_time(time)) } td.text { (actor.unwrap_or_default()) } td.text { (description) } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::path::Path;

    use super::*;
    use crate::StoreConfig;
    use crate::database::Database;
    use crate::database::tests::make_lot_events;

    /// Creates a history with one lot for each of `names`, which also names the lot's recipe.
    fn create_history(directory: &Path, names: &[&str]) -> HistoryReader {
        let path = directory.join("history.db");
        let events: Vec<_> = (0..)
            .zip(names)
            .flat_map(|(unix_s, name)| make_lot_events(unix_s, name, name))
            .collect();
        Database::open(&path)
            .unwrap()
            .commit_events(&events, &StoreConfig::default(), false)
            .unwrap();
        HistoryReader::open(&path).unwrap()
    }

    #[test]
    fn csv_cells_are_quoted_and_formulas_are_escaped() {
        let cases = [
            ("plain", "plain"),
            ("a,b", "a,b"),
            ("2\" \"screen\"", "2\" \"screen\""),
            ("two\r\nlines", "two\r\nlines"),
            ("-5", "-5"),
            ("=1+1", "'=1+1"),
            ("+A1", "'+A1"),
            ("-A1", "'-A1"),
            ("@SUM(1,2)", "'@SUM(1,2)"),
        ];
        let directory = tempfile::tempdir().unwrap();
        let history = create_history(directory.path(), &cases.map(|(name, _)| name));
        for (name, expected) in cases {
            let lots = history.find_lots_by_name(name).unwrap();
            let bytes = render_csv(&history, &lots).unwrap();
            // The reader fails unless the row has as many cells as the header.
            let mut reader = csv::Reader::from_reader(&bytes[..]);
            let rows: Vec<HashMap<String, String>> =
                reader.deserialize().map(|row| row.unwrap()).collect();
            assert_eq!(rows.len(), 1, "{name:?}");
            assert_eq!(rows[0]["name"], expected);
            assert_eq!(rows[0]["recipe"], expected);
            assert_eq!(rows[0]["kernels"], "5");
            assert!(rows[0]["notes"].ends_with(REJECTED_DEFINITION));
        }
    }

    #[test]
    fn names_are_escaped_in_html() {
        let directory = tempfile::tempdir().unwrap();
        let history = create_history(directory.path(), &["<b>A&B"]);
        let html = render_html(&history.get_lot_record(1).unwrap().unwrap());
        assert!(html.contains("<h1>Lot &lt;b&gt;A&amp;B</h1>") && !html.contains("<b>"), "{html}");
    }
}
