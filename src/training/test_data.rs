//! In-memory data sets for unit tests.

use ndarray::Array2;
use seedsort_core::units::{Wavelength, to_f64};
use seedsort_io::table::{Spectra, Table};

use super::samples::{LabelColumns, Samples};

/// Builds a table with a `label` column. Band `i` of `values` is at 1000 + 10 `i` nm.
pub(crate) fn build_spectra(labels: &[impl ToString], values: Array2<f32>) -> Spectra {
    let mut table = Table::new("test.csv".as_ref(), &["name", "label"]);
    for label in labels {
        table.push(&["test".to_owned(), label.to_string()]);
    }
    let wavelengths = (0..values.ncols()).map(|band| Wavelength(1000.0 + 10.0 * to_f64(band)));
    Spectra::new(table, wavelengths.collect(), values).unwrap()
}

/// Builds a table with `labels` and constant spectra.
pub(crate) fn build_label_table(labels: &[impl ToString]) -> Spectra {
    build_spectra(labels, Array2::zeros((labels.len(), 2)))
}

/// Reads the labels of `spectra` as classes.
pub(crate) fn read_classes(spectra: &Spectra) -> Samples<'_> {
    read_samples(spectra, false)
}

/// Reads the labels of `spectra` as continuous values.
pub(crate) fn read_values(spectra: &Spectra) -> Samples<'_> {
    read_samples(spectra, true)
}

fn read_samples(spectra: &Spectra, is_regression: bool) -> Samples<'_> {
    let columns = LabelColumns {
        label: "label",
        group: None,
        is_regression: Some(is_regression),
        skip_unlabelled: false,
    };
    Samples::new(spectra, columns).unwrap()
}
