//! Numbers the kernels of a tray in reading order: row by row, from the top left of the image.

use std::collections::HashMap;

use seedsort_core::sorting::KernelRecord;
use seedsort_core::sorting::RejectReason::{Cut, Double, Oversize};
use seedsort_core::units::{KernelId, to_f64};
use seedsort_io::table::Table;

use super::input_capture::InputCapture;
use super::tray_rows::{KernelCentre, compute_median, find_rows, has_regular_spacing};

/// Name of the column that holds a kernel's number in reading order.
pub const READING_ORDER_COLUMN: &str = "reading_order";
/// The prefix that distinguishes a number in reading order from a `kernel` number.
pub(super) const READING_ORDER_PREFIX: char = 'R';
/// A capture with more kernels is a belt, and has no reading order.
const MAX_TRAY_KERNELS: usize = 1_000;

/// The arrangement of the kernels of one capture.
#[derive(Debug, Default)]
pub(super) struct CaptureLayout {
    /// The complete kernels in reading order. Empty if they are not in distinct rows.
    pub ordered_kernels: Vec<KernelId>,
    /// Whether the kernels are arranged so that a person could have numbered them row by row.
    pub is_tray: bool,
    /// The number of `kernel` numbers, including those of incomplete kernels.
    pub record_count: usize,
}

impl CaptureLayout {
    fn from_records(records: &[KernelRecord]) -> Self {
        let is_complete = |record: &&KernelRecord| {
            !matches!(
                record.ejection.map(|ejection| ejection.reason),
                Some(Cut | Double | Oversize)
            )
        };
        let kernels: Vec<_> = records.iter().filter(is_complete).collect();
        let unordered = Self { record_count: records.len(), ..Self::default() };
        if !(1..=MAX_TRAY_KERNELS).contains(&kernels.len()) {
            return unordered;
        }
        let geometries = kernels.iter().map(|record| &record.geometry);
        let width = compute_median(geometries.clone().map(|blob| to_f64(blob.columns.len())));
        let length = compute_median(
            geometries.clone().map(|blob| to_f64(blob.last_line.0 + 1 - blob.first_line.0)),
        );
        let centres: Vec<_> = geometries
            .map(|blob| KernelCentre {
                x: blob.centroid_column() / width,
                y: to_f64(blob.first_line.0 + blob.last_line.0) / 2.0 / length,
            })
            .collect();
        let Some(rows) = find_rows(&centres) else {
            return Self { is_tray: has_regular_spacing(&centres), ..unordered };
        };
        Self {
            ordered_kernels: rows.iter().flatten().map(|&index| kernels[index].kernel).collect(),
            // Sparse kernels on a belt also form rows, most of which have one kernel.
            is_tray: 2 * kernels.len() >= 3 * rows.len(),
            ..unordered
        }
    }

    /// Returns the identifier of `kernel` in reading order, such as `R1` for the first.
    pub(super) fn format_identifier(&self, kernel: KernelId) -> Option<String> {
        let index = self.ordered_kernels.iter().position(|&other| other == kernel)?;
        Some(format!("{READING_ORDER_PREFIX}{}", index + 1))
    }
}

/// The reading order of each capture of a dataset.
pub struct ReadingOrders(HashMap<String, CaptureLayout>);

impl ReadingOrders {
    /// Finds the rows of each of `inputs`. `records` has the kernel records of each input.
    pub fn new(inputs: &[InputCapture], records: &[Vec<KernelRecord>]) -> Self {
        let layouts = inputs.iter().zip(records).map(|(input, records)| {
            (input.name.trim().to_owned(), CaptureLayout::from_records(records))
        });
        Self(layouts.collect())
    }

    /// Returns the layout of the input that is named `capture`.
    pub(super) fn get_layout(&self, capture: &str) -> &CaptureLayout {
        &self.0[capture.trim()]
    }

    /// Returns the `READING_ORDER_COLUMN` cell of `row` of the extracted table `kernels`, whose
    /// first two columns are `capture` and `kernel`. It is empty if the kernel has no such number.
    pub fn format_cell(&self, kernels: &Table, row: usize) -> String {
        let layout = self.get_layout(kernels.cell(row, 0));
        let kernel = kernels.cell(row, 1).parse().ok().map(KernelId);
        kernel.and_then(|kernel| layout.format_identifier(kernel)).unwrap_or_default()
    }
}
