//! Measures a set of input captures into one dataset.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::atomic::AtomicUsize;

use seedsort_core::error::{Error, ErrorKind, Result, bail};
use seedsort_core::recipe::{DetectionConfig, PatchConfig, Resample};
use seedsort_core::sorting::KernelRecord;
use seedsort_core::units::Wavelength;
use seedsort_core::vision::Cube;
use seedsort_io::mask;
use seedsort_io::parallel::parallel_map;
use seedsort_io::table::Spectra;

use super::input_capture::{CaptureOptions, InputCapture};
use super::rows::{RowBuilder, RowUnit};
use super::segmentation_range::select_segmentation_wavelengths;
use super::{bands, segmentation_fit};

/// Approximate number of patches in a typical kernel at the default patch size.
const DEFAULT_PATCHES_PER_KERNEL: u64 = 64;

/// The rows extracted from a set of input captures.
pub struct ExtractedDataset {
    /// The table and the mean spectrum of each row.
    pub spectra: Spectra,
    /// One cube per row if `keeps_pixels` was set, and otherwise empty.
    pub cubes: Vec<Cube>,
    /// `None` if none was provided and no kernel detection was needed.
    pub detection_config: Option<DetectionConfig>,
    /// Set if the rows are patches of kernels.
    pub patch_config: Option<PatchConfig>,
    /// The kernel records of each input. Empty for a cube or for crops.
    pub records: Vec<Vec<KernelRecord>>,
    /// Messages for the user, such as excluded bands.
    pub notes: Vec<String>,
}

/// Extraction settings. Those that are `None` are derived from the captures.
#[derive(Default)]
pub struct ExtractionOptions {
    /// If `None`, it is fitted to the captures.
    pub detection_config: Option<DetectionConfig>,
    /// If `None`, every band that is usable in all captures.
    pub wavelengths: Option<Vec<Wavelength>>,
    /// If set, it replaces `CaptureOptions::resample`.
    pub resample: Option<Resample>,
    /// If set, a fitted `detection_config` uses only the bands in this range.
    pub segmentation_range_nm: Option<RangeInclusive<f64>>,
    /// Whether a fitted `detection_config` is restricted to adjacent bands.
    pub uses_adjacent_bands: bool,
    /// Whether to retain each row's pixels in `ExtractedDataset::cubes`.
    pub keeps_pixels: bool,
    /// If `None`: patches if `detection_config` sets them or a capture has a mask, else kernels.
    pub row_unit: Option<RowUnit>,
}

impl ExtractedDataset {
    /// Measures `inputs` in parallel, and calls `on_progress` after each. `path` identifies the
    /// dataset in error messages.
    pub fn extract(
        path: &Path,
        inputs: &[InputCapture],
        capture_options: &CaptureOptions,
        options: ExtractionOptions,
        on_progress: &(dyn Fn() + Sync),
    ) -> Result<Self> {
        let ExtractionOptions {
            mut detection_config,
            wavelengths,
            resample,
            segmentation_range_nm,
            uses_adjacent_bands,
            keeps_pixels,
            row_unit,
        } = options;
        let resample = resample.or(capture_options.resample);
        let capture_options = &CaptureOptions { resample, ..capture_options.clone() };
        let mut notes = Vec::new();
        let is_bulk = matches!(row_unit, Some(RowUnit::Crops(_)));
        let has_second_camera = detection_config
            .as_ref()
            .map_or(bands::has_second_camera(inputs), |detection_config| {
                detection_config.second_camera.is_some()
            });
        if has_second_camera && is_bulk {
            bail!(
                InvalidInput,
                "two cameras are matched by their kernels, and bulk seed has none",
                "omit --crops"
            );
        }
        let adds_second_camera = has_second_camera && wavelengths.is_none();
        let mut wavelengths = wavelengths.map_or_else(
            || bands::find_common_wavelengths(inputs, capture_options, &mut notes),
            Ok,
        )?;
        let captures: Vec<_> = inputs.iter().filter(|input| !input.is_cube).collect();
        if detection_config.is_none() && !captures.is_empty() && !is_bulk {
            detection_config = Some(
                segmentation_fit::fit_detection_config(
                    &captures,
                    capture_options,
                    &select_segmentation_wavelengths(&wavelengths, segmentation_range_nm.as_ref()),
                    uses_adjacent_bands,
                )
                .map_err(|error| error.at(path))?,
            );
        }
        if let Some(detection_config) = detection_config.as_mut().filter(|_| adds_second_camera) {
            bands::add_second_camera(
                inputs,
                capture_options,
                detection_config,
                &mut wavelengths,
                segmentation_range_nm.as_ref(),
                &mut notes,
            )
            .map_err(|error| error.at(path))?;
        }
        wavelengths.sort_by(|a, b| a.0.total_cmp(&b.0));
        wavelengths.dedup();

        let masks = inputs
            .iter()
            .map(|input| mask::find_mask_files(&input.path))
            .collect::<Result<Vec<_>>>()?;
        let has_masks = masks.iter().any(|files| !files.is_empty());
        let row_unit =
            row_unit.unwrap_or_else(|| choose_row_unit(detection_config.as_ref(), has_masks));
        let has_classes = has_masks || inputs.iter().any(|input| input.class.is_some());
        let pixel_bytes = AtomicUsize::new(0);
        let create_rows = || {
            RowBuilder::new(
                path,
                capture_options,
                &wavelengths,
                row_unit,
                has_classes,
                keeps_pixels.then_some(&pixel_bytes),
            )
        };
        let measured = parallel_map(inputs, |input| {
            let mut rows = create_rows();
            let records = rows.add_input(input, detection_config.as_ref());
            on_progress();
            records.map(|records| (rows, records))
        });
        let mut rows = create_rows();
        let mut records = Vec::new();
        for (input, measured) in inputs.iter().zip(measured) {
            let (input_rows, input_records) = measured?;
            if input_rows.table.row_count() == 0 {
                notes.push(format!(
                    "No {} was found in {}.",
                    if is_bulk { "whole crop" } else { "kernel" },
                    input.name
                ));
            }
            rows.append(input_rows);
            records.push(input_records);
        }
        let patch_config = match row_unit {
            RowUnit::Patches(pixels) => {
                let reject_fraction = detection_config
                    .as_ref()
                    .and_then(|detection_config| detection_config.regions)
                    .map_or(PatchConfig::DEFAULT_REJECT_FRACTION, |patch_config| {
                        patch_config.reject_fraction
                    });
                Some(PatchConfig { pixels, reject_fraction })
            }
            _ => None,
        };
        let (spectra, cubes) = rows.finish()?;
        Ok(Self { spectra, cubes, detection_config, patch_config, records, notes })
    }

    /// Fails if a class has no valid row, because training would silently omit that class.
    pub fn check_classes(&self, inputs: &[InputCapture]) -> Result<()> {
        let Spectra { table, .. } = &self.spectra;
        let has_valid_row = |class: &str| {
            (0..table.row_count()).any(|row| {
                table.cell(row, table.columns.len() - 1) == class.trim()
                    && self.spectra.get_uncertainty(row).is_empty()
            })
        };
        let mut classes: Vec<_> =
            inputs.iter().filter_map(|input| input.class.as_deref()).collect();
        classes.dedup();
        match classes.into_iter().find(|class| !has_valid_row(class)) {
            Some(class) => Err(Error::new(
                ErrorKind::InvalidInput,
                "no whole kernel was found in it",
                "inspect its captures with `seedsort extract`",
            )
            .at(table.path.join(class))),
            None => Ok(()),
        }
    }
}

/// Returns patches if `detection_config` sets them or a capture has a mask, and otherwise kernels.
fn choose_row_unit(detection_config: Option<&DetectionConfig>, has_masks: bool) -> RowUnit {
    if let Some(patch_config) = detection_config.and_then(|config| config.regions) {
        return RowUnit::Patches(patch_config.pixels);
    }
    if !has_masks {
        return RowUnit::Kernels;
    }
    let typical_area =
        detection_config.and_then(|config| config.segment.kernel_pixels).unwrap_or(0);
    RowUnit::Patches(az::cast((typical_area / DEFAULT_PATCHES_PER_KERNEL).isqrt().max(2)))
}
