//! Names and permissions of unpublished files and directories.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

/// The name prefix of unpublished files and directories.
pub const TEMPORARY_PREFIX: &str = ".seedsort-";

/// Returns a builder that creates with `mode`, which the umask restricts as for any new file.
pub(super) fn make_temporary_builder<'a>(mode: u32) -> tempfile::Builder<'a, 'a> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(TEMPORARY_PREFIX).permissions(Permissions::from_mode(mode));
    builder
}
