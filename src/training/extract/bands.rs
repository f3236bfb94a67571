//! Determines the bands that are usable in a set of captures, from one or two cameras.

use std::ops::RangeInclusive;

use seedsort_core::error::{Error, ErrorKind, Result, bail};
use seedsort_core::recipe::{DetectionConfig, SecondCamera};
use seedsort_core::units::Wavelength;
use seedsort_core::vision::BandResampler;
use seedsort_devices::camera::Camera;
use seedsort_io::envi::{find_second_camera_directory, locate_capture};

use super::input_capture::{CaptureOptions, InputCapture};
use super::segmentation_range::select_segmentation_wavelengths;
use super::{cube, segmentation_fit};

/// Returns the first input's wavelengths in ascending order, except those at which any capture's
/// references have a blind lane. Appends the excluded wavelengths to `notes`.
pub(crate) fn find_common_wavelengths(
    inputs: &[InputCapture],
    capture_options: &CaptureOptions,
    notes: &mut Vec<String>,
) -> Result<Vec<Wavelength>> {
    let all_wavelengths = cube::read_wavelengths(&inputs[0].image_path)?;
    let mut common_wavelengths = all_wavelengths.clone();
    for input in inputs.iter().filter(|input| !input.is_cube) {
        let capture = capture_options.open(input)?;
        let sensor = capture.sensor();
        let key = format!("{}", inputs[0].path.display());
        let usable = capture.references().find_usable_bands(sensor)?;
        let mut usable_wavelengths = Vec::new();
        for target_nm in common_wavelengths {
            let targets = capture_options.get_resample().to_targets(&[target_nm]);
            let resampler = BandResampler::new(&sensor.wavelengths, &targets, &key)
                .map_err(|error| error.at(&input.path))?;
            if resampler.get_source_bands().iter().all(|band| usable.contains(band)) {
                usable_wavelengths.push(target_nm);
            }
        }
        common_wavelengths = usable_wavelengths;
    }
    let excluded: Vec<_> = all_wavelengths
        .iter()
        .filter(|nm| !common_wavelengths.contains(nm))
        .map(|nm| nm.0.to_string())
        .collect();
    if !excluded.is_empty() {
        notes.push(format!(
            "Bands with a blind lane in the references, or without data, are excluded: {} nm.",
            excluded.join(", ")
        ));
    }
    common_wavelengths.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(common_wavelengths)
}

/// Returns whether any input has a capture from a second camera.
pub(crate) fn has_second_camera(inputs: &[InputCapture]) -> bool {
    inputs.iter().any(|input| find_second_camera_directory(&input.path).is_some())
}

/// Adds the second camera's bands to `wavelengths`, and fits its segmentation unless
/// `detection_config` has one. Where the ranges overlap, the first camera's bands are used.
pub(crate) fn add_second_camera(
    inputs: &[InputCapture],
    capture_options: &CaptureOptions,
    detection_config: &mut DetectionConfig,
    wavelengths: &mut Vec<Wavelength>,
    range_nm: Option<&RangeInclusive<f64>>,
    notes: &mut Vec<String>,
) -> Result<()> {
    let Some(line_config) = capture_options
        .line_config
        .as_ref()
        .and_then(|line_config| line_config.build_second_camera_config())
    else {
        bail!(
            InvalidInput,
            "no line configuration specifies where the second camera is",
            "give --config a line with [second_camera]"
        );
    };
    let locate_second_input = |input: &InputCapture| {
        let build_missing_error = || {
            Error::new(
                ErrorKind::InvalidInput,
                "it has no `second` directory, but other captures do",
                "add the second camera's capture",
            )
        };
        let path = locate_capture(
            &find_second_camera_directory(&input.path)
                .ok_or_else(|| build_missing_error().at(&input.path))?,
        )?
        .header;
        Ok(InputCapture {
            image_path: path.clone(),
            path,
            name: input.name.clone(),
            class: input.class.clone(),
            is_cube: false,
        })
    };
    let inputs = inputs.iter().map(locate_second_input).collect::<Result<Vec<_>>>()?;
    let capture_options = CaptureOptions {
        line_config: Some(line_config),
        is_reflectance: capture_options.is_reflectance,
        ..CaptureOptions::default()
    };
    let mut second_wavelengths = find_common_wavelengths(&inputs, &capture_options, notes)?;
    if detection_config.second_camera.is_none() {
        let first = wavelengths[0];
        let last = wavelengths[wavelengths.len() - 1];
        let below_end = second_wavelengths.partition_point(|&nm| nm < first);
        let above_start = second_wavelengths.partition_point(|&nm| nm <= last);
        let (retained, [below_seam, above_seam]) = match second_wavelengths.len() - above_start {
            0 if below_end == 0 => bail!(
                InvalidInput,
                "the second camera has no band outside the first camera's range",
                "use cameras for different ranges"
            ),
            above_count if above_count > below_end => {
                (&second_wavelengths[above_start..], [last, second_wavelengths[above_start]])
            }
            _ => (&second_wavelengths[..below_end], [second_wavelengths[below_end - 1], first]),
        };
        let DetectionConfig { scale, segment, .. } = segmentation_fit::fit_detection_config(
            &inputs.iter().collect::<Vec<_>>(),
            &capture_options,
            &select_segmentation_wavelengths(retained, range_nm),
            false,
        )?;
        detection_config.second_camera = Some(SecondCamera {
            seam_nm: Wavelength(below_seam.0.midpoint(above_seam.0)),
            scale,
            segment,
        });
    }
    let is_second_camera_band = |&nm: &Wavelength| {
        detection_config.second_camera.as_ref().is_some_and(|camera| camera.covers_wavelength(nm))
    };
    second_wavelengths.retain(is_second_camera_band);
    wavelengths.retain(|nm| !is_second_camera_band(nm));
    wavelengths.append(&mut second_wavelengths);
    Ok(())
}
