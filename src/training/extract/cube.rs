//! Reads a reflectance cube that holds one kernel.

use std::path::Path;

use ndarray::{Array2, ArrayView2, Axis, s};
use seedsort_core::error::{Error, ErrorKind, Result, bail};
use seedsort_core::units::{Band, Wavelength};
use seedsort_core::vision::{BandResampler, Cube, CubeView, compute_otsu_threshold};
use seedsort_devices::camera::CaptureImage;
use seedsort_io::envi::EnviReader;

use super::input_capture::{CaptureOptions, InputCapture};
use crate::metrics::compute_mean;

/// A cube cropped to its kernel's bounding box.
pub(crate) struct CroppedCube {
    /// The pixels in the box.
    pub cube: Cube,
    /// The box's first line in the file.
    pub top: usize,
    /// The box's first sample in the file.
    pub left: usize,
}

/// Reads the wavelengths of any ENVI image.
pub(crate) fn read_wavelengths(path: &Path) -> Result<Vec<Wavelength>> {
    EnviReader::open(path)?.require_wavelengths()
}

/// Reads `bands` of every line of `image`. A missing value is NaN.
pub(super) fn read_planes(image: &mut CaptureImage, bands: &[Band]) -> Result<Cube> {
    let header = image.header();
    let mut cube = Cube::default();
    let mut line = Array2::zeros((bands.len(), header.sample_count));
    cube.reset(bands.len(), (az::cast(header.line_count), header.sample_count));
    for (mut planes, line_number) in cube.planes.axis_iter_mut(Axis(1)).zip(0..) {
        image.read_line(line_number, bands, line.as_slice_mut().expect("a new array is dense"))?;
        planes.assign(&line);
    }
    cube.planes
        .mapv_inplace(|value| if value == CaptureImage::MISSING_VALUE { f32::NAN } else { value });
    Ok(cube)
}

/// Reads the cube of `input`, and crops it to the kernel's bounding box.
///
/// Pixels without data are background. Unless a corner has none or `is_bulk` is set, pixels below
/// Otsu's threshold are background too, provided that their mean is under half that of the rest.
pub(crate) fn read(
    input: &InputCapture,
    capture_options: &CaptureOptions,
    wavelengths: &[Wavelength],
    is_bulk: bool,
) -> Result<CroppedCube> {
    let path = &input.path;
    let mut image = capture_options.open_image(&input.image_path)?;
    let cube_wavelengths = image.sensor().wavelengths.clone();
    let mut read = || {
        let targets = capture_options.get_resample().to_targets(wavelengths);
        let key = "the first capture, or the recipe,";
        let resampler = BandResampler::new(&cube_wavelengths, &targets, key)?;
        let bands = resampler.get_source_bands();
        if let Some(band) = bands.iter().find(|band| image.empty_bands().contains(band)) {
            let wavelength = cube_wavelengths[band.0];
            bail!(InvalidInput, "it has no data at {wavelength}", "export it without that band");
        }
        let cube = read_planes(&mut image, bands)?;
        Ok(Cube { planes: resampler.resample_array(cube.planes), ..cube })
    };
    let mut cube = read().map_err(|error: Error| error.at(path))?;
    let levels = cube.planes.sum_axis(Axis(0));
    let background = BrightnessSplit::find(levels.view())
        .filter(|split| !is_bulk && !is_masked(levels.view()) && split.exceeds_contrast(2.0));
    cube.apply_threshold(|level| {
        level.is_finite() && background.as_ref().is_none_or(|split| level > split.threshold)
    });
    let find_occupied_range = |axis: usize| {
        let mut has_pixels =
            cube.mask.axis_iter(Axis(axis)).map(|row| row.iter().any(|&is_inside| is_inside));
        Some(
            has_pixels.clone().position(|is_occupied| is_occupied)?
                ..has_pixels.rposition(|is_occupied| is_occupied)? + 1,
        )
    };
    let Some((row_range, column_range)) = find_occupied_range(0).zip(find_occupied_range(1)) else {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            "every pixel of the cube is zero, NaN or `data ignore value`",
            "delete it",
        )
        .at(path));
    };
    let planes = cube.planes.slice(s![.., row_range.clone(), column_range.clone()]);
    let mask = cube.mask.slice(s![row_range.clone(), column_range.clone()]);
    Ok(CroppedCube {
        cube: CubeView { planes, mask }.to_cube(),
        top: row_range.start,
        left: column_range.start,
    })
}

/// Returns whether a corner of `levels` has no data, which shows that the background was removed.
pub(super) fn is_masked(levels: ArrayView2<'_, f32>) -> bool {
    let (height, width) = levels.dim();
    [0, height - 1].into_iter().any(|y| [0, width - 1].into_iter().any(|x| levels[[y, x]].is_nan()))
}

/// The two classes into which Otsu's threshold divides an image.
pub(super) struct BrightnessSplit {
    /// A pixel with a higher level is bright.
    pub threshold: f32,
    dark_mean: f64,
    bright_mean: f64,
}

impl BrightnessSplit {
    /// Divides the finite `levels`. Returns `None` if they are all equal.
    pub(super) fn find(levels: ArrayView2<'_, f32>) -> Option<Self> {
        let threshold = compute_otsu_threshold(levels.iter().copied())?;
        let [dark_mean, bright_mean] = [false, true].map(|is_bright| {
            let is_member = |&&level: &&f32| level.is_finite() && (level > threshold) == is_bright;
            compute_mean(levels.iter().filter(is_member).map(|&level| level.into()))
        });
        Some(Self { threshold, dark_mean, bright_mean })
    }

    /// Returns whether the bright mean is more than `ratio` x the dark mean.
    pub(super) fn exceeds_contrast(&self, ratio: f64) -> bool {
        self.bright_mean > ratio * self.dark_mean
    }
}
