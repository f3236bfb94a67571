//! Finds a capture's header, data file and references from whichever path the user gave.
//!
//! Names are matched case-insensitively, since captures are copied between file systems.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use seedsort_core::error::{Error, ErrorKind, PathContext, Result, bail};
use seedsort_core::paths::get_parent_directory;

use super::header::EnviHeader;
use super::tiff::check_not_tiff;
use crate::file::has_extension;

/// A file in a class's capture directory that holds a class name invalid as a directory name.
pub const CLASS_FILE: &str = "seedsort-class.txt";
/// The name of the subdirectory that holds a second camera's capture.
pub const SECOND_CAMERA_DIRECTORY: &str = "second";
const DATA_EXTENSIONS: [&str; 10] =
    ["raw", "img", "dat", "bil", "bip", "bsq", "bin", "cube", "hyspex", "spe"];

/// The two files of an ENVI image.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EnviFiles {
    /// The path of the `.hdr` file.
    pub header: PathBuf,
    /// The path of the raw data file.
    pub data: PathBuf,
}

/// The kind of a calibration reference.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReferenceKind {
    /// An image of the white tile.
    White,
    /// An image without light.
    Dark,
}

impl ReferenceKind {
    /// Returns `"white"` or `"dark"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::White => "white",
            Self::Dark => "dark",
        }
    }

    /// Returns the text after `whiteref_`, `whitereference` or `white` (likewise for dark) in the
    /// lowercase `stem`, or `None` if it does not name a reference of this kind.
    fn parse_suffix(self, stem: &str) -> Option<&str> {
        let rest = stem.strip_prefix(self.name())?;
        let after_separator = rest.trim_start_matches(['_', '-', ' ']);
        let suffix = after_separator
            .strip_prefix("reference")
            .or_else(|| after_separator.strip_prefix("ref"));
        // "white-maize" is a capture; "white" alone is a reference.
        let suffix = suffix.or(rest.is_empty().then_some(""))?;
        Some(suffix.strip_prefix(['_', '-', ' ']).unwrap_or(suffix))
    }
}

/// Locates the capture at `path`, which may be a header, a data file or a directory.
pub fn locate_capture(path: &Path) -> Result<EnviFiles> {
    let result = if fs::metadata(path).with_read_context(path)?.is_dir() {
        locate_in_directory(path)
    } else if has_extension(path, "hdr") {
        let data = DirectoryListing::read(get_parent_directory(path))?.find_data_file(path);
        data.map(|data| EnviFiles { header: path.to_owned(), data })
    } else {
        let header = DirectoryListing::read(get_parent_directory(path))?.find_header_file(path);
        if header.is_err() {
            check_not_tiff(path)?;
        }
        header.map(|header| EnviFiles { header, data: path.to_owned() })
    };
    result.map_err(|error| error.at(path))
}

/// Finds the reference of `kind` in the capture's directory. Fails unless it is unique.
pub fn find_reference(capture: &EnviFiles, kind: ReferenceKind) -> Result<EnviFiles> {
    let listing = DirectoryListing::read(get_parent_directory(&capture.header))?;
    let name = get_header_stem(&capture.header);
    let is_only_capture = listing
        .find_headers(|other_stem| !is_reference(other_stem) && other_stem != name)
        .is_empty();
    // A reference named after another capture in this directory does not apply to this one.
    let candidates = [
        listing.find_headers(|other_stem| kind.parse_suffix(other_stem) == Some(&name)),
        listing.find_headers(|other_stem| kind.parse_suffix(other_stem) == Some("")),
        listing
            .find_headers(|other_stem| is_only_capture && kind.parse_suffix(other_stem).is_some()),
    ];
    let kind = kind.name();
    let cause = match candidates.iter().find(|headers| !headers.is_empty()).map(Vec::as_slice) {
        Some([header]) => return locate_capture(header),
        Some(matches) => {
            format!("several {kind} references are beside it: {}", join_file_names(matches))
        }
        None => format!("no {kind} reference is beside it"),
    };
    let remedy = format!("name one with --{kind}, or with camera.{kind} in line.toml");
    Err(Error::new(ErrorKind::InvalidInput, cause, remedy).at(&capture.header))
}

/// Finds the second camera's directory, next to `header` or next to Specim's `capture` directory.
pub fn find_second_camera_directory(header: &Path) -> Option<PathBuf> {
    let directory = get_parent_directory(header);
    let parent_directory =
        directory.parent().filter(|_| get_lowercase_name(directory) == "capture");
    let find_in_directory = |directory: &Path| {
        DirectoryListing::read(directory)
            .ok()?
            .find_entry(SECOND_CAMERA_DIRECTORY)
            .filter(|path| path.is_dir())
            .cloned()
    };
    find_in_directory(directory).or_else(|| find_in_directory(parent_directory?))
}

/// Returns the headers of all captures under `directory`, excluding references, in name order.
/// Fails if directories are nested deeper than `max_depth`.
pub fn find_captures(directory: &Path, max_depth: usize) -> Result<Vec<PathBuf>> {
    let listing = DirectoryListing::read(directory)?;
    if let Some(specim_directory) =
        listing.find_entry("capture").filter(|entry_path| entry_path.is_dir() && max_depth > 0)
    {
        return find_captures(specim_directory, max_depth - 1);
    }
    let mut headers = Vec::new();
    for header in listing.find_headers(|name| !is_reference(name)) {
        // If `x.hdr` and `x.raw.hdr` describe one data file, only `x.raw.hdr` is used.
        let data = listing.find_data_file(header).map_err(|error| error.at(header))?;
        headers.push(listing.find_header_file(&data)?);
    }
    headers.sort();
    headers.dedup();
    // Specim's software saves `REFLECTANCE_x` beside `x`. Both show the same kernels.
    let stems: HashSet<_> = headers.iter().map(|header| get_header_stem(header)).collect();
    headers.retain(|header| {
        !get_header_stem(header).strip_prefix("reflectance_").is_some_and(|x| stems.contains(x))
    });
    let has_direct_captures = !headers.is_empty();
    for (name, entry_path) in &listing.entries {
        if entry_path.is_dir()
            && !name.starts_with('.')
            && !(has_direct_captures && name == SECOND_CAMERA_DIRECTORY)
        {
            if max_depth == 0 {
                let remedy = "move its captures to a higher directory";
                return Err(Error::new(
                    ErrorKind::InvalidInput,
                    "it is nested too deeply in the directory tree",
                    remedy,
                )
                .at(entry_path));
            }
            headers.extend(find_captures(entry_path, max_depth - 1)?);
        }
    }
    Ok(headers)
}

fn locate_in_directory(directory: &Path) -> Result<EnviFiles> {
    let mut listing = DirectoryListing::read(directory)?;
    if let Some(specim_directory) =
        listing.find_entry("capture").filter(|entry_path| entry_path.is_dir())
    {
        listing = DirectoryListing::read(specim_directory)?;
    }
    match listing.find_headers(|name| !is_reference(name)).as_slice() {
        [header] => locate_capture(header),
        [] => bail!(
            InvalidInput,
            "it holds no ENVI capture other than references",
            "give a capture's directory, or the path of a .hdr file"
        ),
        matches => {
            let matches = join_file_names(matches);
            bail!(
                InvalidInput,
                "it holds several captures: {matches}",
                "give the path of one .hdr file"
            )
        }
    }
}

fn is_reference(stem: &str) -> bool {
    // Specim saves a second dark reference when the white has its own exposure.
    stem.starts_with("whitedarkref")
        || [ReferenceKind::White, ReferenceKind::Dark]
            .iter()
            .any(|kind| kind.parse_suffix(stem).is_some())
}

fn get_lowercase_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Returns the lowercase name of `header` without `.hdr` and without any data file extension.
fn get_header_stem(header: &Path) -> String {
    strip_image_extensions(&get_lowercase_name(header))
}

/// Returns `file_name` in lower case, without any `.hdr` and data file extension.
pub fn strip_image_extensions(file_name: &str) -> String {
    let name = file_name.to_lowercase();
    let name = name.strip_suffix(".hdr").unwrap_or(&name);
    let parts = name.rsplit_once('.').filter(|(_, extension)| DATA_EXTENSIONS.contains(extension));
    parts.map_or(name, |(stem, _)| stem).to_owned()
}

fn join_file_names(paths: &[&PathBuf]) -> String {
    let names = paths.iter().take(8).map(|path| path.file_name().unwrap_or_default().display());
    names.map(|name| name.to_string()).collect::<Vec<_>>().join(", ")
}

/// A directory's entries, sorted by lowercase name.
struct DirectoryListing {
    /// The path of each entry, after its lowercase name.
    entries: Vec<(String, PathBuf)>,
}

impl DirectoryListing {
    fn read(directory: &Path) -> Result<Self> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(directory).with_read_context(directory)? {
            let path = entry.with_read_context(directory)?.path();
            entries.push((get_lowercase_name(&path), path));
        }
        // macOS leaves a `._x.hdr` beside each `x.hdr` on a memory stick.
        entries.retain(|(name, _)| !name.starts_with("._"));
        entries.sort();
        Ok(Self { entries })
    }

    fn find_entry(&self, name: &str) -> Option<&PathBuf> {
        self.entries.iter().find(|(entry_name, _)| entry_name == name).map(|(_, path)| path)
    }

    /// Returns the file at `path`, or else one whose name differs only in case.
    fn find_file(&self, path: PathBuf) -> Option<PathBuf> {
        let other_case = self.find_entry(&get_lowercase_name(&path)).cloned();
        [Some(path), other_case].into_iter().flatten().find(|path| path.is_file())
    }

    /// Returns the headers whose stem satisfies `predicate`. If `x.hdr` and `x.raw.hdr` describe
    /// one data file, only `x.raw.hdr` is returned.
    fn find_headers(&self, predicate: impl Fn(&str) -> bool) -> Vec<&PathBuf> {
        let is_shadowed = |header: &Path| {
            let preferred_header =
                self.find_data_file(header).and_then(|data| self.find_header_file(&data));
            preferred_header.is_ok_and(|preferred_header| {
                get_lowercase_name(&preferred_header) != get_lowercase_name(header)
            })
        };
        let mut headers: Vec<_> = self.entries.iter().map(|(_, path)| path).collect();
        headers.retain(|path| has_extension(path, "hdr") && predicate(&get_header_stem(path)));
        // With more than two headers, the result is ambiguous with or without this filter.
        if headers.len() == 2 {
            headers.retain(|header| !is_shadowed(header));
        }
        headers
    }

    fn find_header_file(&self, data: &Path) -> Result<PathBuf> {
        let exact_header = self.find_file(data.with_added_extension("hdr"));
        exact_header.or_else(|| self.find_file(data.with_extension("hdr"))).ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidInput,
                "no ENVI header is beside it",
                "put its .hdr file in the same directory",
            )
        })
    }

    /// Returns the files with the stem of `header` and the size that it describes. A TIFF file of
    /// any size is included, so that the error names its format.
    fn find_data_files_by_size(&self, header: &Path) -> Vec<PathBuf> {
        let stem = get_lowercase_name(&header.with_extension(""));
        let expected_bytes = EnviHeader::read(header).ok().map(|header| header.file_bytes());
        let is_data_file = |path: &Path| {
            let has_size = fs::metadata(path).is_ok_and(|file| Some(file.len()) == expected_bytes);
            !has_extension(path, "hdr") && (has_size || check_not_tiff(path).is_err())
        };
        let entries = self.entries.iter().filter(|(name, path)| {
            name.rsplit_once('.').is_some_and(|(start, _)| start == stem) && is_data_file(path)
        });
        entries.map(|(_, path)| path.clone()).collect()
    }

    fn find_data_file(&self, header: &Path) -> Result<PathBuf> {
        let base_path = header.with_extension("");
        if let Some(data) = self.find_file(base_path.clone()) {
            return Ok(data);
        }
        let mut candidates: Vec<_> = DATA_EXTENSIONS
            .iter()
            .filter_map(|extension| self.find_file(base_path.with_added_extension(extension)))
            .collect();
        if candidates.is_empty() {
            candidates = self.find_data_files_by_size(header);
        }
        if candidates.len() > 1 {
            candidates.retain(|data| self.find_file(data.with_added_extension("hdr")).is_none());
        }
        match candidates.as_slice() {
            [data] => Ok(data.clone()),
            [] => bail!(
                InvalidInput,
                "its data file is missing",
                "put it in the same directory under the same name, or give the data file's path"
            ),
            matches => {
                let matches = join_file_names(&matches.iter().collect::<Vec<_>>());
                bail!(
                    InvalidInput,
                    "several data files match it: {matches}",
                    "give the data file's path"
                )
            }
        }
    }
}
