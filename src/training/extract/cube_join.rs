//! Joins a table of laboratory results to single-kernel cubes, by file name.

use std::collections::HashMap;

use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_io::envi::strip_image_extensions;
use seedsort_io::table::{CAPTURE_COLUMN, KERNEL_COLUMN, Table};

use super::label_join::{JoinResult, LabelTable};

/// The columns that may hold a cube's file name, in order of precedence.
const NAME_COLUMNS: [&str; 9] = [
    "file",
    "filename",
    "file name",
    "file_name",
    KERNEL_COLUMN,
    CAPTURE_COLUMN,
    "name",
    "sample",
    "id",
];

/// The rows of a kernel table, indexed by the file names of their cubes.
struct CubeIndex {
    rows_by_stem: HashMap<String, Vec<usize>>,
    /// The path components of each row's cube.
    paths: Vec<Vec<String>>,
}

impl CubeIndex {
    fn new(kernels: &Table) -> Result<Self> {
        let directory_column = kernels.require_column(CAPTURE_COLUMN, "extract writes it")?;
        let stem_column = kernels.require_column(KERNEL_COLUMN, "extract writes it")?;
        let mut index = Self { rows_by_stem: HashMap::new(), paths: Vec::new() };
        for row in 0..kernels.row_count() {
            let [directory, stem] =
                [directory_column, stem_column].map(|column| kernels.cell(row, column));
            let path = split_path(&format!("{directory}/{stem}"));
            index.rows_by_stem.entry(path[path.len() - 1].clone()).or_default().push(row);
            index.paths.push(path);
        }
        Ok(index)
    }

    /// Returns the row of the cube that `name` identifies. Directories in `name` select among
    /// cubes with the same file name.
    fn find_row(&self, name: &str) -> Option<usize> {
        let path = split_path(name);
        let mut rows = self.rows_by_stem.get(path.last()?)?.clone();
        let parent = path.iter().nth_back(1);
        // A name in another directory of the cubes is that of a cube that is missing.
        let is_known = |parent| self.paths.iter().any(|other| other.iter().nth_back(1) == parent);
        if rows.len() > 1 || (parent.is_some() && is_known(parent)) {
            rows.retain(|&row| {
                self.paths[row].ends_with(&path) || path.ends_with(&self.paths[row])
            });
        }
        (rows.len() == 1).then(|| rows[0])
    }
}

/// Returns the lowercase components of `path`, without the image's extensions.
fn split_path(path: &str) -> Vec<String> {
    strip_image_extensions(path.trim()).split(['/', '\\']).map(str::to_owned).collect()
}

/// Matches each row of `results` to a row of `kernels`, which were extracted from cubes. Fails if
/// no column names a cube, or if two results name the same cube.
pub fn join_cube_labels(results: &Table, kernels: &Table) -> Result<JoinResult> {
    let index = CubeIndex::new(kernels)?;
    let name_column = find_name_column(results, &index)?;
    let mut matched_rows = vec![None; kernels.row_count()];
    let mut results_without_kernel = Vec::new();
    for row in 0..results.row_count() {
        let name = results.cell(row, name_column);
        let Some(kernel) = index.find_row(name) else {
            results_without_kernel.push(format!("{} ({name})", results.describe_row(row)));
            continue;
        };
        if let Some(earlier_row) = matched_rows[kernel].replace(row) {
            let problem = format!("names the same cube as {}", results.describe_row(earlier_row));
            let remedy = "keep one row for each cube";
            return Err(results.make_cell_error(row, name_column, &problem, remedy));
        }
    }
    Ok(LabelTable::build_join_result(results, kernels, &matched_rows, results_without_kernel))
}

fn find_name_column(results: &Table, index: &CubeIndex) -> Result<usize> {
    for name in NAME_COLUMNS {
        if let Some(column) = results.find_column(name)?
            && (0..results.row_count())
                .any(|row| index.find_row(results.cell(row, column)).is_some())
        {
            return Ok(column);
        }
    }
    let cause = "the inputs are single-kernel cubes, and no `file` column identifies one of them";
    let remedy =
        "add a `file` column with each cube's file name, after its directory if names repeat";
    Err(Error::new(ErrorKind::InvalidInput, cause, remedy).at(&results.path))
}
