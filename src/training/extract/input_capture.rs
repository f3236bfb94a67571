//! Lists, names and opens a command's input captures and cubes.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use seedsort_core::error::{Error, ErrorKind, PathContext, Result};
use seedsort_core::limits;
use seedsort_core::paths::get_parent_directory;
use seedsort_core::recipe::Resample;
use seedsort_devices::camera::{Capture, CaptureFiles, CaptureImage};
use seedsort_io::envi::{find_captures, locate_capture};
use seedsort_io::{CLASS_FILE, read_text};
use seedsort_runtime::LineConfig;

use super::scene::is_single_kernel;

/// One capture, or one kernel's reflectance cube.
pub struct InputCapture {
    /// Name in tables and messages. Cubes in one directory share it, as they come from one capture.
    pub(crate) name: String,
    /// Class name from the directory layout, or `None` for a capture given by path.
    pub(crate) class: Option<String>,
    /// Path of the ENVI header.
    pub(crate) path: PathBuf,
    /// The path to open. It is the data file if the user named it, which may have any extension.
    pub(crate) image_path: PathBuf,
    /// Whether this is a single kernel's reflectance cube, which needs no kernel detection.
    pub is_cube: bool,
}

/// Options that apply to every capture.
#[derive(Clone, Default)]
pub struct CaptureOptions {
    /// How a wavelength between two bands is measured. `None` means `Resample::Linear`.
    pub resample: Option<Resample>,
    /// The line configuration, if one was provided.
    pub line_config: Option<LineConfig>,
    /// White reference that overrides each capture's own.
    pub white: Option<PathBuf>,
    /// Dark reference that overrides each capture's own.
    pub dark: Option<PathBuf>,
    /// Whether every capture is already calibrated, even if its header does not imply it.
    pub is_reflectance: bool,
}

impl CaptureOptions {
    pub(super) fn open_image(&self, path: &Path) -> Result<CaptureImage> {
        let files = CaptureFiles {
            capture: path.to_owned(),
            white: self.white.clone(),
            dark: self.dark.clone(),
        };
        CaptureImage::open(&files, self.is_reflectance)
    }

    /// Returns `resample`, or its default.
    pub(crate) fn get_resample(&self) -> Resample {
        self.resample.unwrap_or(Resample::Linear)
    }

    fn is_cube(&self, path: &Path) -> Result<bool> {
        is_single_kernel(&mut self.open_image(path)?)
    }

    /// Returns the cubes in `path` if it is a directory of only cubes, and otherwise `path` itself.
    fn expand_cube_directory(&self, path: &Path) -> Result<Vec<PathBuf>> {
        let Err(error) = locate_capture(path) else { return Ok(vec![path.to_owned()]) };
        let headers = find_captures(path, limits::MAX_DIRECTORY_DEPTH).unwrap_or_default();
        let has_only_cubes = !headers.is_empty()
            && headers.iter().all(|header| self.is_cube(header).is_ok_and(|is_cube| is_cube));
        if has_only_cubes { Ok(headers) } else { Err(error) }
    }

    /// Opens `input` with its references.
    pub fn open(&self, input: &InputCapture) -> Result<Capture> {
        let image = self.open_image(&input.image_path)?;
        let line_config = self.line_config.as_ref();
        let lines_per_second =
            line_config.map_or(1.0, |line_config| line_config.camera.lines_per_second);
        let capture = Capture::from_image(image, lines_per_second, 1)?;
        Ok(capture.with_full_scale(line_config.and_then(LineConfig::get_full_scale)))
    }
}

impl InputCapture {
    /// Locates the captures at `paths`. Each is named after its header's stem, or, if any two stems
    /// are equal, after its path. A cube is named after its directory. Fails if a capture is listed
    /// twice.
    pub fn from_paths(paths: &[PathBuf], capture_options: &CaptureOptions) -> Result<Vec<Self>> {
        let paths = paths.iter().map(|path| capture_options.expand_cube_directory(path));
        let paths = paths.collect::<Result<Vec<_>>>()?.concat();
        let headers = paths
            .iter()
            .map(|path| Ok(locate_capture(path)?.header))
            .collect::<Result<Vec<_>>>()?;
        let mut unique_paths = HashSet::new();
        if let Some(duplicate) =
            headers.iter().find(|header| !unique_paths.insert(header.canonicalize().ok()))
        {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "it is given twice",
                "name each capture once",
            )
            .at(duplicate));
        }
        let get_stem = |header: &Path| header.file_stem().unwrap_or_default().display().to_string();
        let are_distinct = headers
            .iter()
            .map(|header| get_stem(header).to_lowercase())
            .collect::<HashSet<_>>()
            .len()
            == headers.len();
        let create_input = |(path, provided_path): (PathBuf, &PathBuf)| {
            let is_cube = capture_options.is_cube(provided_path)?;
            let name = if is_cube {
                get_parent_directory(&path).display().to_string()
            } else if are_distinct {
                get_stem(&path)
            } else {
                provided_path.components().as_path().display().to_string()
            };
            Ok(Self { name, class: None, path, image_path: provided_path.clone(), is_cube })
        };
        headers.into_iter().zip(&paths).map(create_input).collect()
    }

    /// Lists the captures and cubes under `root`, which has one subdirectory per class.
    pub fn from_class_directories(
        root: &Path,
        capture_options: &CaptureOptions,
    ) -> Result<Vec<Self>> {
        let layout_remedy =
            "make one subdirectory for each class, and put that class's captures or cubes in it";
        let mut inputs = Vec::new();
        for path in find_captures(root, limits::MAX_DIRECTORY_DEPTH + 1)? {
            let relative_path = path.strip_prefix(root).unwrap_or(&path);
            let class = relative_path
                .parent()
                .and_then(|directory| directory.iter().next())
                .filter(|class| !class.eq_ignore_ascii_case("capture"));
            let Some(class) = class else {
                return Err(Error::new(
                    ErrorKind::InvalidInput,
                    "it is not in a class directory",
                    layout_remedy,
                )
                .at(&path));
            };
            let class_file = root.join(class).join(CLASS_FILE);
            let class = if class_file.is_file() {
                read_text(&class_file, limits::MAX_HEADER_BYTES)?.trim().to_owned()
            } else {
                class.display().to_string()
            };
            let is_cube = capture_options.is_cube(&path)?;
            let name = if is_cube {
                get_parent_directory(relative_path).to_owned()
            } else {
                relative_path.with_extension("")
            };
            inputs.push(Self {
                name: name.display().to_string(),
                class: Some(class),
                is_cube,
                image_path: path.clone(),
                path,
            });
        }
        for entry in fs::read_dir(root).with_read_context(root)? {
            let directory = entry.with_read_context(root)?.path();
            let is_hidden =
                directory.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            if directory.is_dir()
                && !is_hidden
                && !inputs.iter().any(|input| input.path.starts_with(&directory))
            {
                tracing::warn!(
                    "{} contains no capture, so it is not used as a class",
                    directory.display()
                );
            }
        }
        if inputs.is_empty() {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "it contains no captures",
                layout_remedy,
            )
            .at(root));
        }
        Ok(inputs)
    }
}
