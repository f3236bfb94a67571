//! `seedsort lots` and `seedsort report`: a line's history, whether or not it is running.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use seedsort_core::error::{PathContext, Result, bail};
use seedsort_io::atomic_write::AtomicFile;
use seedsort_io::has_extension;
use seedsort_server::DaemonConfig;
use seedsort_store::history::{HistoryReader, LotRecord, LotRow, Pagination};
use seedsort_store::report;
use serde::Serialize;

use super::GlobalOptions;
use super::output::write_notes;

/// Arguments of `seedsort lots`.
#[derive(clap::Args)]
pub struct LotsArgs {
    /// Number of most recent lots to list [default: 50, or all with --out]
    #[arg(long, value_name = "N")]
    last: Option<u32>,
    /// Write a table with one row per lot
    #[arg(long, value_name = "OUT.csv")]
    out: Option<PathBuf>,
    /// Line configuration file
    #[arg(long, value_name = "line.toml", default_value = "line.toml")]
    config: PathBuf,
}

/// Arguments of `seedsort report`.
#[derive(clap::Args)]
pub struct ReportArgs {
    /// The lot's name [default: the latest lot]
    name: Option<String>,
    /// The lot's number in `seedsort lots`, in place of its name
    #[arg(long, value_name = "N", conflicts_with = "name")]
    id: Option<i64>,
    /// Write a printable HTML report, or a CSV row
    #[arg(long, value_name = "OUT.html|OUT.csv")]
    out: Option<PathBuf>,
    /// Line configuration file
    #[arg(long, value_name = "line.toml", default_value = "line.toml")]
    config: PathBuf,
}

#[derive(Serialize)]
struct LotList {
    lots: Vec<LotRow>,
    /// The lots whose latest counts are not yet written to the database.
    backlog: Vec<String>,
}

#[derive(Serialize)]
struct LotReport(LotRecord);

/// Opens the history database, and returns it with the paths that `--out` must not overwrite.
fn open_history(config_path: &Path) -> Result<(HistoryReader, [PathBuf; 2])> {
    let config = DaemonConfig::load(config_path)?;
    let database_path = config.get_database_path(&config.line.get_state_directory());
    Ok((HistoryReader::open(&database_path)?, [database_path, config.line.path]))
}

fn write_output(path: &Path, bytes: &[u8], input_paths: &[PathBuf]) -> Result<()> {
    let (mut file, mut atomic_file) = AtomicFile::create(path, "--out", input_paths)?;
    file.write_all(bytes).with_write_context(path)?;
    atomic_file.publish()
}

impl LotsArgs {
    pub(super) fn execute(self, options: &GlobalOptions) -> Result<()> {
        let (history, input_paths) = open_history(&self.config)?;
        let pagination = Pagination::default();
        let limit =
            self.last.unwrap_or(if self.out.is_some() { u32::MAX } else { pagination.limit });
        let lots = history.list_lots(Pagination { limit, ..pagination })?;
        if let Some(path) = &self.out {
            write_output(path, &report::render_csv(&history, &lots)?, &input_paths)?;
        }
        options.print_result(&LotList { lots, backlog: history.describe_backlog() })
    }
}

impl ReportArgs {
    pub(super) fn execute(self, options: &GlobalOptions) -> Result<()> {
        let (history, input_paths) = open_history(&self.config)?;
        let collect_ids = |lots: Vec<LotRow>| lots.iter().map(|lot| lot.id).collect::<Vec<_>>();
        let lot_ids = match (self.id, &self.name) {
            (Some(id), _) => vec![id],
            (None, Some(name)) => collect_ids(history.find_lots_by_name(name)?),
            (None, None) => {
                collect_ids(history.list_lots(Pagination { limit: 1, ..Pagination::default() })?)
            }
        };
        if lot_ids.len() > 1 {
            bail!(
                InvalidArgument,
                "several lots have that name: {lot_ids:?}",
                "choose one with --id"
            );
        }
        let Some(record) =
            lot_ids.first().map(|&id| history.get_lot_record(id)).transpose()?.flatten()
        else {
            bail!(NotFound, "there is no such lot in the database", "see `seedsort lots`");
        };
        match &self.out {
            Some(path) if has_extension(path, "csv") => {
                write_output(path, &report::render_csv(&history, [&record.row])?, &input_paths)?
            }
            Some(path) if has_extension(path, "html") => {
                write_output(path, report::render_html(&record).as_bytes(), &input_paths)?
            }
            Some(_) => bail!(
                InvalidArgument,
                "--out names no known kind of file",
                "end it with .html or .csv"
            ),
            None => {}
        }
        options.print_result(&LotReport(record))
    }
}

impl fmt::Display for LotList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{:>6}  {:<25} {:>11} {:>11} {:>8}  name",
            "id", "began", "kernels", "rejected", "missed"
        )?;
        for LotRow { id, lot, interrupted, .. } in &self.lots {
            let counters = &lot.counters;
            let start_time = report::format_local_time(lot.started_at);
            let dry_run_label = if lot.dry { " (dry run)" } else { "" };
            let interrupted_label = if *interrupted { " (interrupted)" } else { "" };
            writeln!(
                f,
                "{id:>6}  {start_time:<25} {:>11} {:>11} {:>8}  {}{dry_run_label}{interrupted_label}",
                counters.kernels, counters.rejected, counters.missed, lot.name
            )?;
        }
        write_notes(f, &self.backlog)?;
        write_notes(f, &[report::REJECTED_DEFINITION.to_owned()])
    }
}

impl fmt::Display for LotReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(LotRecord { row, settings, .. }) = self;
        writeln!(f, "lot           {} (id {})", row.lot.name, row.id)?;
        writeln!(f, "began         {}", report::format_local_time(row.lot.started_at))?;
        for setting in settings {
            let name = setting.recipe.replace(char::is_control, " ");
            writeln!(
                f,
                "recipe        {name} at sensitivity {}, for {} kernels",
                setting.sensitivity, setting.kernels
            )?;
        }
        row.lot.counters.fmt(f)?;
        write_notes(f, &row.notes)
    }
}
