//! Dataset options and loading, shared by `extract`, `train`, `predict` and `quantize`.

use std::path::{Path, PathBuf};

use clap::builder::RangedU64ValueParser;
use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::limits;
use seedsort_core::recipe::{DetectionConfig, PatchConfig, Recipe};
use seedsort_core::vision::Cube;
use seedsort_io::table::Spectra;
use seedsort_training::extract::{
    CLASS_COLUMN, CaptureOptions, ExtractedDataset, ExtractionOptions, InputCapture, RowUnit,
    read_shapes,
};
use seedsort_training::predict::PredictionInput;

use super::loading::load_line_config;
use super::progress;
use super::table_args::{BandArgs, TableArgs};

/// Options that control how spectra are read from a table or extracted from captures.
#[derive(clap::Args)]
pub struct DatasetArgs {
    /// Configuration of the line that recorded the captures, for its scale and slots
    #[arg(long, value_name = "line.toml")]
    pub config: Option<PathBuf>,
    /// The white reference [default: the one beside each capture]
    #[arg(long, value_name = "CAPTURE")]
    white: Option<PathBuf>,
    /// The dark reference [default: the one beside each capture]
    #[arg(long, value_name = "CAPTURE")]
    dark: Option<PathBuf>,
    /// The capture is already calibrated [default: if it has a reflectance scale factor, or is
    /// floating-point without references]
    #[arg(long, conflicts_with_all = ["white", "dark"])]
    reflectance: bool,
    #[command(flatten)]
    pub table_args: TableArgs,
    #[command(flatten)]
    band_args: BandArgs,
    /// Split each kernel into patches of N x N pixels [default: only if a capture has a mask]
    #[arg(long, value_name = "N", value_parser = create_side_length_parser())]
    regions: Option<usize>,
    /// Split captures of bulk seed into crops of N x N pixels, without kernel detection
    #[arg(long, value_name = "N", conflicts_with = "regions", value_parser = create_side_length_parser())]
    crops: Option<usize>,
}

/// Returns a parser for a side length of 1 to `limits::MAX_CUBE_SIDE_PIXELS` pixels.
pub fn create_side_length_parser() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=limits::MAX_CUBE_SIDE_PIXELS as u64)
}

/// A dataset that was read from a table or extracted from captures.
pub struct LoadedDataset {
    /// One spectrum per row, with the other table columns.
    pub spectra: Spectra,
    /// The pixels of each row. Empty unless they were requested.
    pub cubes: Vec<Cube>,
    /// The patch settings, if the rows are patches of kernels.
    pub patch_config: Option<PatchConfig>,
    /// The settings that detected the kernels, if they are known.
    pub detection_config: Option<DetectionConfig>,
    /// The column to take labels from, if there is one.
    pub label_column: Option<String>,
    /// Warnings for the user.
    pub notes: Vec<String>,
}

impl DatasetArgs {
    /// Loads `--config`, and combines it with `--white` and `--dark`.
    pub fn load_capture_options(&self) -> Result<CaptureOptions> {
        self.band_args.check_valid_for_captures()?;
        let line_config = self.config.as_deref().map(load_line_config).transpose()?;
        Ok(CaptureOptions {
            line_config,
            white: self.white.clone(),
            dark: self.dark.clone(),
            is_reflectance: self.reflectance,
            resample: None,
        })
    }

    /// Returns the row unit that `--regions` or `--crops` selects, if either is set.
    pub fn get_row_unit(&self) -> Option<RowUnit> {
        self.regions.map(RowUnit::Patches).or(self.crops.map(RowUnit::Crops))
    }

    /// Returns options that extract kernels with the detection settings and bands of `recipe`.
    pub fn build_extraction_options(&self, recipe: &Recipe) -> ExtractionOptions {
        // If a cascade's stages differ, the capture's own bands are extracted for both to resample.
        let resample = recipe.get_common_resample();
        ExtractionOptions {
            detection_config: Some(recipe.to_detection_config()),
            wavelengths: resample.map(|_| recipe.wavelengths()),
            resample,
            segmentation_range_nm: None,
            uses_adjacent_bands: false,
            keeps_pixels: recipe.needs_pixels(),
            row_unit: self.get_row_unit().or(Some(RowUnit::Kernels)),
        }
    }

    /// Loads a table, or a directory with one subdirectory per class.
    pub fn load_dataset(
        &self,
        path: &Path,
        extraction_options: ExtractionOptions,
        label_column: Option<&str>,
        group_column: Option<&str>,
    ) -> Result<LoadedDataset> {
        if !path.is_dir() {
            if seedsort_io::envi::locate_capture(path).is_ok()
                && !seedsort_io::table::is_table(path)
            {
                let remedy = "make a table of it with `seedsort extract`, or put it in a directory for its class";
                return Err(Error::new(
                    ErrorKind::InvalidArgument,
                    "it is a capture, not a table",
                    remedy,
                )
                .at(path));
            }
            if extraction_options.keeps_pixels || self.crops.is_some() {
                let cause = "a table has no pixels, which texture, regions, crops, `gdi` and models of cubes need";
                return Err(Error::new(
                    ErrorKind::InvalidArgument,
                    cause,
                    "give a directory with one subdirectory of captures or cubes per class",
                )
                .at(path));
            }
            let patch_config = self.regions.map(|pixels| PatchConfig {
                pixels,
                reject_fraction: PatchConfig::DEFAULT_REJECT_FRACTION,
            });
            let named_columns: Vec<_> = label_column.into_iter().chain(group_column).collect();
            let spectra = Spectra::read(
                path,
                &self.table_args.to_options(),
                &self.band_args.to_options(),
                &named_columns,
            )?;
            return Ok(LoadedDataset {
                spectra,
                cubes: Vec::new(),
                patch_config: patch_config.or(extraction_options
                    .detection_config
                    .as_ref()
                    .and_then(|detection_config| detection_config.regions)),
                detection_config: extraction_options.detection_config,
                label_column: label_column.map(str::to_owned),
                notes: Vec::new(),
            });
        }
        let capture_options = self.load_capture_options()?;
        let captures = InputCapture::from_class_directories(path, &capture_options)?;
        let dataset = extract_dataset(path, &captures, &capture_options, extraction_options)?;
        dataset.check_classes(&captures)?;
        let ExtractedDataset { spectra, cubes, detection_config, patch_config, notes, .. } =
            dataset;
        Ok(LoadedDataset {
            spectra,
            cubes,
            patch_config,
            detection_config,
            label_column: Some(CLASS_COLUMN.to_owned()),
            notes,
        })
    }
}

/// Builds the inputs of `recipe` for each row, with shape features if it requires them.
pub fn build_prediction_rows<'a>(
    recipe: &Recipe,
    spectra: &'a Spectra,
    cubes: &'a [Cube],
) -> Result<PredictionInput<'a>> {
    let shapes = recipe.needs_shape().then(|| read_shapes(spectra)).transpose()?;
    PredictionInput::new(recipe, spectra, cubes, shapes.unwrap_or_default())
}

/// Extracts a dataset from `captures`, with a progress bar.
pub fn extract_dataset(
    path: &Path,
    captures: &[InputCapture],
    capture_options: &CaptureOptions,
    extraction_options: ExtractionOptions,
) -> Result<ExtractedDataset> {
    let bar = progress::create_bar(Some(captures.len() as u64)).with_message("measuring kernels");
    ExtractedDataset::extract(path, captures, capture_options, extraction_options, &|| bar.inc(1))
}
