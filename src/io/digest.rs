//! Content digests.

use sha2::{Digest, Sha256};

/// Returns the SHA-256 digest in lowercase hexadecimal, as `sha256sum` prints it.
pub fn compute_sha256(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
