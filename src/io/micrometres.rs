//! Recognizes and converts wavelengths that a header or a table gives in micrometres.

/// No camera images 30 nm or 30 um, so the magnitude of a wavelength distinguishes the two units.
const MAX_MICROMETRES: f64 = 30.0;

/// Returns whether `wavelength` is too small to be in nanometres.
pub(crate) fn is_micrometre_magnitude(wavelength: f64) -> bool {
    wavelength < MAX_MICROMETRES
}

/// Converts to nanometres, rounded to 6 decimals so that 1.001 um equals 1001 nm exactly.
pub(crate) fn micrometres_to_nm(micrometres: f64) -> f64 {
    (micrometres * 1e9).round() / 1e6
}
