//! `NAME.positions.csv`: the belt position of each line of a recording.

use std::path::{Path, PathBuf};

use seedsort_core::error::{Error, ErrorKind, PathContext, Result};
use serde::{Deserialize, Serialize};

use crate::file::ParseContext;

/// Gaps are truncated to this many lines, since longer ones change no classification.
const MAX_GAP_LINES: u64 = 100_000;

/// One row of `NAME.positions.csv`.
#[derive(Serialize, Deserialize)]
pub struct PositionRecord {
    /// The belt position in line pitches, from 0. Unscanned belt leaves a gap.
    pub line: u64,
    /// The camera's line number.
    pub camera_line: u64,
    /// The belt position of the line.
    pub position_mm: f64,
    /// The time of the line, in seconds since the Unix epoch.
    pub unix_s: f64,
    /// The distance from the start of the slot to the line's leading edge, if there are slots.
    pub slot_mm: Option<f64>,
    /// The estimate of a kernel's area that applied to the line: 0 if there was none yet, and
    /// `None` if the recipe needed none.
    pub kernel_pixels: Option<u64>,
}

/// The line numbers and slot phase of a recording.
#[derive(Default)]
pub struct PositionLog {
    /// The line number of each stored line, in ascending order.
    pub line_numbers: Vec<u64>,
    /// The distance from line 0 to the start of a slot.
    pub slot_offset_mm: Option<f64>,
    /// `PositionRecord::kernel_pixels` for each stored line.
    pub kernel_pixels: Vec<Option<u64>>,
}

impl PositionLog {
    /// Returns the path of the position log for the capture at `header`.
    pub fn get_path(header: &Path) -> PathBuf {
        header.with_extension("positions.csv")
    }

    /// Loads the capture's position log, or returns `None` if there is none. Fails unless it lists
    /// `stored_line_count` lines in ascending order.
    pub fn load_for_header(header: &Path, stored_line_count: u64) -> Result<Option<Self>> {
        let path = Self::get_path(header);
        if !path.exists() {
            return Ok(None);
        }
        let mut log = Self::default();
        let mut previous_line = None;
        let make_mismatch_error = || {
            let cause = format!(
                "it does not list the capture's {stored_line_count} lines in ascending order"
            );
            Error::new(
                ErrorKind::InvalidInput,
                cause,
                "restore it, or remove it to treat the lines as consecutive",
            )
            .at(&path)
        };
        for record in csv::Reader::from_path(&path).with_read_context(&path)?.deserialize() {
            let PositionRecord { line, slot_mm, kernel_pixels, .. } =
                record.with_parse_context(&path)?;
            log.kernel_pixels.push(kernel_pixels);
            match previous_line.replace(line).zip(log.line_numbers.last()) {
                Some((previous_line, last)) if line > previous_line => {
                    log.line_numbers.push(last + (line - previous_line).min(MAX_GAP_LINES))
                }
                Some(_) => return Err(make_mismatch_error()),
                None => {
                    log.line_numbers.push(0);
                    log.slot_offset_mm = slot_mm.map(|mm| -mm);
                }
            }
        }
        if log.line_numbers.len() as u64 == stored_line_count {
            Ok(Some(log))
        } else {
            Err(make_mismatch_error())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writes a log of `lines` and loads it. Each line's `kernel_pixels` is its index.
    fn write_and_load(lines: &[u64], stored_line_count: usize) -> Result<PositionLog> {
        let directory = tempfile::tempdir().unwrap();
        let header = directory.path().join("lot.hdr");
        assert!(PositionLog::load_for_header(&header, 1).unwrap().is_none());
        let mut writer = csv::Writer::from_path(PositionLog::get_path(&header)).unwrap();
        for (index, &line) in (0..).zip(lines) {
            let record = PositionRecord {
                line,
                camera_line: index,
                position_mm: 0.0,
                unix_s: 0.0,
                slot_mm: Some(if index == 0 { 1.5 } else { 9.0 }),
                kernel_pixels: Some(index),
            };
            writer.serialize(record).unwrap();
        }
        writer.flush().unwrap();
        PositionLog::load_for_header(&header, stored_line_count as u64).map(Option::unwrap)
    }

    fn generate_ascending_lines(rng: &mut fastrand::Rng) -> Vec<u64> {
        let mut line = 0;
        let line_count = rng.usize(2..30);
        let advance_line = |_| {
            line += rng.choice([1, 1, 2, MAX_GAP_LINES, MAX_GAP_LINES + 1, 1 << 50]).unwrap();
            line
        };
        (0..line_count).map(advance_line).collect()
    }

    #[test]
    fn lines_start_at_zero_and_keep_their_gaps_up_to_the_limit() {
        for seed in 0..100 {
            let lines = generate_ascending_lines(&mut fastrand::Rng::with_seed(seed));
            let log = write_and_load(&lines, lines.len()).unwrap();
            let actual_gaps = log.line_numbers.array_windows().map(|[a, b]| b - a);
            let expected_gaps = lines.array_windows().map(|[a, b]| (b - a).min(MAX_GAP_LINES));
            assert!(actual_gaps.eq(expected_gaps), "seed {seed}");
            assert_eq!(log.line_numbers[0], 0, "seed {seed}");
            assert_eq!(log.slot_offset_mm, Some(-1.5), "seed {seed}");
            assert!((0..lines.len() as u64).map(Some).eq(log.kernel_pixels), "seed {seed}");
        }
    }

    #[test]
    fn a_log_with_a_wrong_length_or_order_is_rejected() {
        for seed in 0..100 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut lines = generate_ascending_lines(&mut rng);
            let line_count = lines.len();
            let index = rng.usize(1..line_count);
            match seed % 4 {
                0 => lines.swap(index - 1, index),
                1 => lines[index] = lines[index - 1],
                2 => lines.truncate(index),
                _ => lines.push(u64::MAX),
            }
            let kind = write_and_load(&lines, line_count).err().map(|error| error.kind());
            assert_eq!(kind, Some(ErrorKind::InvalidInput), "seed {seed}");
        }
    }
}
