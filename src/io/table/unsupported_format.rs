//! Identifies binary formats that often hold spectra, so that the error can name them.

use std::path::Path;

use seedsort_core::error::{Error, ErrorKind, Result};

use crate::file::has_extension;

struct UnsupportedFormat {
    name: &'static str,
    extensions: &'static [&'static str],
    /// The possible first bytes of a file.
    signatures: &'static [&'static [u8]],
}

const FORMATS: [UnsupportedFormat; 5] = [
    UnsupportedFormat {
        name: "MATLAB",
        extensions: &["mat"],
        signatures: &[b"MATLAB 5.0 MAT-file", b"MATLAB 7.3 MAT-file"],
    },
    UnsupportedFormat { name: "NumPy", extensions: &["npy", "npz"], signatures: &[b"\x93NUMPY"] },
    UnsupportedFormat {
        name: "TIFF",
        extensions: &["tif", "tiff"],
        signatures: &[b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"],
    },
    UnsupportedFormat { name: "HDF5", extensions: &["h5", "hdf5"], signatures: &[b"\x89HDF"] },
    UnsupportedFormat { name: "Parquet", extensions: &["parquet"], signatures: &[b"PAR1\x15"] },
];

/// Fails, naming the format, if `path` has the extension of an unsupported format.
pub fn check_extension_supported(path: &Path) -> Result<()> {
    reject_format(|format| format.extensions.iter().any(|extension| has_extension(path, extension)))
        .map_err(|error| error.at(path))
}

/// Fails, naming the format, if `bytes` start with the signature of an unsupported format.
pub(super) fn check_signature_supported(bytes: &[u8]) -> Result<()> {
    reject_format(|format| format.signatures.iter().any(|signature| bytes.starts_with(signature)))
}

fn reject_format(predicate: impl Fn(&UnsupportedFormat) -> bool) -> Result<()> {
    let Some(format) = FORMATS.into_iter().find(predicate) else { return Ok(()) };
    Err(Error::new(
        ErrorKind::InvalidInput,
        format!("it is a {} file, which seedsort does not read", format.name),
        "export spectra as CSV or XLSX with the wavelengths as column names, and images as ENVI",
    ))
}
