//! Refuses TIFF files, for which ENVI and GDAL also write a `.hdr` file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use seedsort_core::error::{Error, ErrorKind, Result};

/// TIFF and BigTIFF, in both byte orders.
const SIGNATURES: [&[u8; 4]; 4] = [b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"];

/// Fails if the file at `path` starts with a TIFF signature.
pub(super) fn check_not_tiff(path: &Path) -> Result<()> {
    let mut signature = [0; 4];
    let is_read = path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut signature)).is_ok();
    if is_read && SIGNATURES.contains(&&signature) {
        let cause = "it is a TIFF file, not the raw data of an ENVI image";
        let remedy = "export it as ENVI, for example with `gdal_translate -of ENVI`";
        return Err(Error::new(ErrorKind::InvalidInput, cause, remedy).at(path));
    }
    Ok(())
}
