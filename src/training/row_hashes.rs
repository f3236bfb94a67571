//! Hashes of training spectra, with which `predict` recognizes rows that a recipe was trained on.

use std::collections::BTreeSet;

use seedsort_io::compute_sha256;

/// The maximum number of hashes in a recipe.
pub(crate) const MAX_ROW_HASHES: usize = 2_000;
/// With 48 bits, the probability that a new row matches any stored hash is below 1e-11.
const HASH_HEX_DIGITS: usize = 12;

/// Hashes a spectrum at the recipe's wavelengths, before preprocessing.
pub(crate) fn compute_row_hash(spectrum: impl IntoIterator<Item = f32>) -> String {
    let bytes: Vec<_> = spectrum.into_iter().flat_map(f32::to_le_bytes).collect();
    let mut hash = compute_sha256(bytes);
    hash.truncate(HASH_HEX_DIGITS);
    hash
}

/// Keeps the `MAX_ROW_HASHES` smallest hashes: a uniform sample that is independent of row order.
pub(crate) fn sample_row_hashes(hashes: impl IntoIterator<Item = String>) -> BTreeSet<String> {
    BTreeSet::from_iter(hashes).into_iter().take(MAX_ROW_HASHES).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_stable_across_releases() {
        // The SHA-256 of four zero bytes.
        assert_eq!(compute_row_hash([0.0]), "df3f619804a9");
    }

    #[test]
    fn the_sample_is_bounded_and_independent_of_row_order() {
        let hashes = (0..3_000_u16).map(|row| compute_row_hash([0.5, f32::from(row)]));
        let sample = sample_row_hashes(hashes.clone());
        assert_eq!(sample.len(), MAX_ROW_HASHES);
        assert_eq!(sample, sample_row_hashes(hashes.rev()));
    }
}
