//! The table rows that are usable for training or evaluation, with their labels and groups.

use std::collections::HashSet;

use ndarray::Array2;
use seedsort_core::error::{Error, ErrorKind, Result, check_range};
use seedsort_core::limits;
use seedsort_core::recipe::Shape;
use seedsort_core::units::Wavelength;
use seedsort_core::vision::Cube;
use seedsort_io::table::{CAPTURE_COLUMN, CategoricalColumn, Spectra, Unit};

use super::linalg::{select_columns, select_rows, select_submatrix};

/// A numeric label column with at most this many distinct values is treated as classes by default.
const MAX_NUMERIC_CLASSES: usize = 12;

/// Specifies the label and group columns of a table, and how to interpret the labels.
#[derive(Clone, Copy)]
pub struct LabelColumns<'a> {
    /// Name of the label column.
    pub label: &'a str,
    /// Name of the group column. `None` uses the capture column, if there is one.
    pub group: Option<&'a str>,
    /// Whether the labels are continuous values. `None` infers this from the labels.
    pub is_regression: Option<bool>,
    /// Whether to exclude rows with an empty or missing label instead of failing.
    pub skip_unlabelled: bool,
}

/// The label of each sample.
pub enum Target {
    /// Class labels, for classification.
    Classes(CategoricalColumn),
    /// Continuous values, for regression.
    Values(Vec<f64>),
}

/// Pixel and shape data of the samples, and the options that use them.
#[derive(Default)]
pub struct AuxiliaryFeatures<'a> {
    /// One cube per source row, with all source bands. Empty if pixels are not available.
    pub cubes: &'a [Cube],
    /// One shape per source row. If not empty, the shapes are appended to the features.
    pub shapes: Vec<Shape>,
    /// Whether to append texture features.
    pub uses_texture: bool,
    /// Whether to omit the spectral features and keep the texture features.
    pub texture_only: bool,
    /// Side of the square input of a cube model, in pixels.
    pub cube_pixels: usize,
    /// The wavelength that separates the bands of two cameras. `None` for one camera.
    pub seam_nm: Option<Wavelength>,
}

impl AuxiliaryFeatures<'_> {
    /// Default for `cube_pixels`, as in the rice paper.
    pub const DEFAULT_CUBE_PIXELS: usize = 32;

    /// Returns whether texture or shape features are appended to the spectral features.
    pub(super) fn has_appended_features(&self) -> bool {
        self.uses_texture || !self.shapes.is_empty()
    }
}

/// Labelled spectra, indexed by sample.
pub struct Samples<'a> {
    /// The table from which the samples were read.
    pub(crate) source: &'a Spectra,
    /// Row index in `source` of each sample.
    pub(crate) rows: Vec<usize>,
    /// Index of the label column in `source`.
    pub(crate) label_column: usize,
    /// The label of each sample.
    pub target: Target,
    /// The group of each sample. Samples of one group stay on the same side of a split.
    pub groups: Option<CategoricalColumn>,
    /// The wavelength of each column of `x`.
    pub wavelengths: Vec<Wavelength>,
    /// The stated unit of the table, from which the spectra were converted to reflectance. `None`
    /// if it was not stated, or if the spectra were extracted from captures.
    pub unit: Option<Unit>,
    /// Spectra, as samples x bands.
    pub(crate) x: Array2<f32>,
    /// Band index in `source` of each column of `x`.
    pub(super) source_bands: Vec<usize>,
    /// Pixel and shape data, and the options that use them.
    pub auxiliary: AuxiliaryFeatures<'a>,
    /// Messages that list the excluded rows and the reasons.
    pub notes: Vec<String>,
}

impl<'a> Samples<'a> {
    /// Reads the labels and groups, excluding rows that are not a single complete kernel.
    /// Fails on a missing label unless `columns.skip_unlabelled` is set, or if no row remains.
    pub fn new(source: &'a Spectra, columns: LabelColumns<'_>) -> Result<Self> {
        let table = &source.table;
        let label_column = table.require_column(
            columns.label,
            "give --label the column that holds the classes or values",
        )?;
        let mut retained_rows = (0..table.row_count()).collect::<Vec<_>>();
        let mut notes = Vec::new();
        let mut exclude_rows = |reason: &str, predicate: &dyn Fn(usize) -> bool| {
            let excluded_rows: Vec<_> =
                retained_rows.extract_if(.., |row| predicate(*row)).collect();
            if !excluded_rows.is_empty() {
                notes.push(format!(
                    "{} excluded, {reason}: {}",
                    excluded_rows.len(),
                    table.describe_rows(&excluded_rows)
                ));
            }
        };
        exclude_rows("because the row is not a single complete kernel", &|row| {
            !source.get_uncertainty(row).is_empty()
        });
        let is_unlabelled = |row| table.cell(row, label_column).is_empty();
        let is_marked_missing = |row| table.is_missing_value_marker(row, label_column);
        if columns.skip_unlabelled {
            exclude_rows("because the label is empty", &is_unlabelled);
            exclude_rows("because the label marks a missing value", &is_marked_missing);
        }
        if let Some(&row) =
            retained_rows.iter().find(|&&row| is_unlabelled(row) || is_marked_missing(row))
        {
            let problem = match table.cell(row, label_column) {
                "" => "is empty".to_owned(),
                marker => format!("holds `{marker}`, which marks a missing value"),
            };
            let remedy = "fill it in, or pass --skip-unlabelled";
            return Err(table.make_cell_error(row, label_column, &problem, remedy));
        }
        if retained_rows.is_empty() {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "it has no whole kernel with a label",
                "add labelled rows",
            )
            .at(&table.path));
        }
        let group_column = match columns.group {
            Some(name) => Some(table.require_column(
                name,
                "give --group the column that names each row's scan or lot",
            )?),
            None => table.find_column(CAPTURE_COLUMN)?,
        };
        Ok(Self {
            target: read_target(source, label_column, &retained_rows, columns.is_regression)?,
            groups: group_column
                .map(|column| CategoricalColumn::read(table, column, &retained_rows))
                .transpose()?,
            wavelengths: source.wavelengths.clone(),
            unit: source.unit,
            x: select_rows(source.values.view(), &retained_rows),
            source_bands: (0..source.wavelengths.len()).collect(),
            auxiliary: AuxiliaryFeatures::default(),
            rows: retained_rows,
            source,
            label_column,
            notes,
        })
    }

    /// Returns the number of samples.
    pub fn sample_count(&self) -> usize {
        self.rows.len()
    }

    /// Returns the class names, or an empty slice for regression.
    pub fn classes(&self) -> &[String] {
        match &self.target {
            Target::Classes(names) => &names.categories,
            Target::Values(_) => &[],
        }
    }

    /// Returns the class index of `sample`, or 0 for regression.
    pub(crate) fn get_class(&self, sample: usize) -> usize {
        match &self.target {
            Target::Classes(names) => names.codes[sample],
            Target::Values(_) => 0,
        }
    }

    /// Copies the spectra of `sample_indices` at `bands`, as samples x bands.
    pub(crate) fn select_spectra(&self, sample_indices: &[usize], bands: &[usize]) -> Array2<f32> {
        select_submatrix(self.x.view(), sample_indices, bands)
    }

    /// Groups `sample_indices` by class, preserving their order. Regression has one group.
    pub(crate) fn group_by_class(&self, sample_indices: &[usize]) -> Vec<Vec<usize>> {
        let mut classes = vec![Vec::new(); self.classes().len().max(1)];
        sample_indices.iter().for_each(|&sample| classes[self.get_class(sample)].push(sample));
        classes
    }

    /// Keeps every `band_step`th band in `min_nm..=max_nm`. Fails if fewer than 2 would remain.
    pub fn trim_bands(&mut self, (min_nm, max_nm): (f64, f64), band_step: usize) -> Result<()> {
        let bands_in_range = (0..self.wavelengths.len())
            .filter(|&band| (min_nm..=max_nm).contains(&self.wavelengths[band].0));
        let bands: Vec<_> = bands_in_range.step_by(band_step).collect();
        if bands.len() < 2 {
            let first = self.wavelengths[0];
            let last = self.wavelengths[self.wavelengths.len() - 1];
            let cause = format!(
                "{} of its bands, which run from {first} to {last}, would be left",
                bands.len()
            );
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                cause,
                "check --range, --every and --camera",
            )
            .at(&self.source.table.path));
        }
        self.wavelengths = bands.iter().map(|&band| self.wavelengths[band]).collect();
        self.x = select_columns(self.x.view(), &bands);
        self.source_bands = bands.iter().map(|&band| self.source_bands[band]).collect();
        Ok(())
    }

    /// Checks that the labels vary, that each class has enough rows to be evaluated, and that the
    /// class count is within its limit.
    pub fn validate_for_training(&self) -> Result<()> {
        let table = &self.source.table;
        let min_rows = limits::MIN_ROWS_PER_CLASS;
        let make_label_error = |sample: usize, problem: String, remedy| {
            Err(table.make_cell_error(self.rows[sample], self.label_column, &problem, remedy))
        };
        let label = |sample: usize| table.cell(self.rows[sample], self.label_column);
        let is_constant = match &self.target {
            Target::Classes(names) => names.categories.len() < 2,
            Target::Values(values) => values.iter().all(|&value| value == values[0]),
        };
        if is_constant {
            return make_label_error(
                0,
                format!("holds `{}`, as does every other", label(0)),
                "train on two or more classes, or on values that differ",
            );
        }
        let classes = self.group_by_class(&(0..self.sample_count()).collect::<Vec<_>>());
        if let Some(small_class) = classes.iter().find(|members| members.len() < min_rows) {
            let subject = if self.classes().is_empty() { "there are" } else { "its class has" };
            let problem = format!(
                "holds `{}`, and {subject} too few rows: {}, where {min_rows} are needed",
                label(small_class[0]),
                small_class.len()
            );
            return make_label_error(
                small_class[0],
                problem,
                "add rows, correct the label, or delete these rows",
            );
        }
        check_range("the number of classes", classes.len(), 1, limits::MAX_CLASSES)
            .map_err(|error| error.at(&table.path))
    }
}

fn read_target(
    source: &Spectra,
    column: usize,
    retained_rows: &[usize],
    is_regression: Option<bool>,
) -> Result<Target> {
    let table = &source.table;
    let distinct = retained_rows.iter().map(|&row| table.cell(row, column)).collect::<HashSet<_>>();
    let is_number = |cell: &&&str| {
        cell.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit())
            && !cell.contains(char::is_alphabetic)
    };
    let appears_continuous = distinct.len() > MAX_NUMERIC_CLASSES
        && distinct.len() * limits::MIN_ROWS_PER_CLASS > retained_rows.len().min(200)
        && 2 * distinct.iter().filter(is_number).count() > distinct.len();
    if !is_regression.unwrap_or(appears_continuous) {
        return Ok(Target::Classes(CategoricalColumn::read(table, column, retained_rows)?));
    }
    let numbers = table.parse_numbers(column)?;
    let values = retained_rows
        .iter()
        .map(|&row| numbers[row].ok_or_else(|| table.make_non_numeric_error(row, column)));
    Ok(Target::Values(values.collect::<Result<_>>()?))
}
