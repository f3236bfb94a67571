//! Output of the kernel table and the kernel cubes. Both are written under temporary names until
//! they are published.

use std::fs;
use std::path::{Path, PathBuf};

use seedsort_core::error::Result;
use seedsort_core::sorting::KernelRecord;
use seedsort_core::units::{KernelId, Wavelength};
use seedsort_core::vision::Cube;
use seedsort_io::atomic_write::AtomicDirectory;
use seedsort_io::envi::EnviWriter;
use seedsort_io::table::{TableWriter, escape_formula};

use crate::ReplayOutput;

const COLUMNS: [&str; 12] = [
    "kernel",
    "first_line",
    "last_line",
    "first_pixel",
    "last_pixel",
    "pixels",
    "lane",
    "slot",
    "class",
    "score",
    "fate",
    "reason",
];

/// The optional per-kernel outputs of a run.
#[derive(Default)]
pub struct Outputs {
    /// The table that `--kernels` requests.
    pub table: Option<KernelTable>,
    /// The directory that `--cubes` requests.
    pub cubes: Option<CubeDirectory>,
}

impl Outputs {
    /// Appends `record` to the kernel table, if there is one.
    pub fn write_record(&mut self, record: &KernelRecord) -> Result<()> {
        self.table.as_mut().map_or(Ok(()), |table| table.write_record(record))
    }

    /// Writes a replay's record or cube, if its output is enabled.
    pub fn write_output(&mut self, output: ReplayOutput) -> Result<()> {
        match output {
            ReplayOutput::Record(record) => self.write_record(&record),
            ReplayOutput::Cube(kernel, cube) => {
                self.cubes.as_ref().map_or(Ok(()), |directory| directory.write_cube(kernel, &cube))
            }
        }
    }

    /// Moves the cube directory and the kernel table to their final paths.
    pub fn publish(self) -> Result<()> {
        if let Some(cubes) = self.cubes {
            cubes.directory.publish()?;
        }
        self.table.map_or(Ok(()), |mut table| table.publish())
    }
}

/// A CSV file with one row per kernel.
pub struct KernelTable {
    writer: TableWriter,
    /// Whether the table has an `outlet` column.
    has_outlet_column: bool,
}

fn list_columns(has_outlet_column: bool) -> Vec<&'static str> {
    COLUMNS
        .into_iter()
        .chain(has_outlet_column.then_some("outlet"))
        .chain(["saturated_pixels"])
        .collect()
}

impl KernelTable {
    /// Creates the table and writes its header. Fails if `path` is one of `input_paths`.
    pub fn create(path: &Path, has_outlet_column: bool, input_paths: &[PathBuf]) -> Result<Self> {
        let mut writer = TableWriter::create(path, "--kernels", input_paths)?;
        writer.write_row(list_columns(has_outlet_column))?;
        Ok(Self { writer, has_outlet_column })
    }

    /// Keeps an earlier run's table under a numbered name. A table without rows is replaced, so
    /// that a service that restarts repeatedly does not fill the directory.
    pub fn preserve_previous_rows(mut self) -> Self {
        let header = list_columns(self.has_outlet_column).join(",") + "\n";
        let path = self.writer.get_path();
        let has_only_header = fs::metadata(path)
            .is_ok_and(|metadata| metadata.len() == header.len() as u64)
            && fs::read(path).is_ok_and(|contents| contents == header.as_bytes());
        if !has_only_header {
            self.writer.enable_rotation();
        }
        self
    }

    /// Appends one row for `record`.
    pub(crate) fn write_record(&mut self, record: &KernelRecord) -> Result<()> {
        let KernelRecord {
            kernel, geometry, slot_index, classification, outcome, ejection, ..
        } = record;
        let row = (
            kernel,
            geometry.first_line,
            geometry.last_line,
            geometry.columns.start,
            geometry.columns.end - 1,
            geometry.pixel_count,
            slot_index.and_then(|slot_index| slot_index.lane),
            slot_index.map(|slot_index| slot_index.slot),
            classification
                .as_ref()
                .and_then(|classification| classification.class.as_deref())
                .map(escape_formula),
            classification.as_ref().map(|classification| format!("{:.6}", classification.score)),
            outcome,
            ejection.map(|ejection| ejection.reason),
        );
        let outlet = [ejection.map(|ejection| ejection.outlet + 1)];
        self.writer.write_row((
            row,
            &outlet[..usize::from(self.has_outlet_column)],
            geometry.saturated_pixel_count,
        ))
    }

    /// Makes the rows written so far visible at the final path. More rows may follow.
    pub(crate) fn publish(&mut self) -> Result<()> {
        self.writer.publish()
    }
}

/// A directory with one ENVI reflectance cube per kernel.
pub struct CubeDirectory {
    directory: AtomicDirectory,
    wavelengths: Vec<Wavelength>,
}

impl CubeDirectory {
    /// Creates the directory. Fails if `path` exists and is not an empty directory.
    pub fn create(path: &Path, wavelengths: &[Wavelength]) -> Result<Self> {
        Ok(Self {
            directory: AtomicDirectory::create_new(path, "--cubes")?,
            wavelengths: wavelengths.to_vec(),
        })
    }

    fn write_cube(&self, kernel: KernelId, cube: &Cube) -> Result<()> {
        let header_path = self.directory.get_temporary_path(&format!("kernel-{:06}.hdr", kernel.0));
        let mut writer = EnviWriter::create(&header_path, cube.mask.ncols(), &self.wavelengths)?;
        let line_interleaved = cube.planes.view().permuted_axes([1, 0, 2]);
        writer.write_lines(
            line_interleaved
                .as_standard_layout()
                .as_slice()
                .expect("a standard layout is contiguous"),
        )?;
        let description = format!("Reflectance of kernel {}, zero outside it", kernel.0);
        writer.finish(&description, &["data ignore value = 0".to_owned()])
    }
}
