//! Converts the measurements of a kernel to model input rows.

use ndarray::s;

use super::{KernelData, Preprocessor, TextureExtractor};
use crate::error::{Result, check_range};
use crate::limits;
use crate::recipe::{Recipe, Scaling, Shape, Texture};
use crate::vision::CubeView;

/// Builds model input rows from `KernelData`.
pub struct ModelInputBuilder {
    preprocessor: Preprocessor,
    /// The number of bands of this recipe. They are the last bands of a `KernelData` if
    /// `is_second_stage`, and otherwise the first.
    band_count: usize,
    is_second_stage: bool,
    texture: Option<Texture>,
    shape_scaling: Option<Scaling>,
    cube_pixels: Option<usize>,
    patch_pixels: Option<usize>,
    /// The dimensions of one input row.
    pub dimensions: Vec<usize>,
    texture_extractor: TextureExtractor,
    spectrum: Vec<f32>,
}

impl ModelInputBuilder {
    /// Creates a builder for `recipe`. `is_second_stage` is true for the slow recipe of a cascade.
    pub fn new(recipe: &Recipe, is_second_stage: bool) -> Result<Self> {
        let preprocessor = Preprocessor::with_seam(&recipe.spectrum, recipe.seam_nm())?;
        let shape_scaling = recipe.shape.as_ref().and_then(|shape| shape.scaling.clone());
        let texture = recipe.texture.clone();
        let feature_count = preprocessor.feature_count();
        let dimensions = match (recipe.cube, &texture) {
            (Some(cube), _) => vec![feature_count, cube.pixels, cube.pixels],
            _ if recipe.has_pairs() => vec![feature_count.isqrt(); 2],
            (None, texture) => {
                let excludes_spectrum =
                    texture.as_ref().is_some_and(|texture| texture.excludes_spectrum);
                let spectral_count = if excludes_spectrum { 0 } else { feature_count };
                let texture_count = texture.as_ref().map_or(0, Texture::feature_count);
                let shape_count = if shape_scaling.is_some() { Shape::NAMES.len() } else { 0 };
                vec![spectral_count + texture_count + shape_count]
            }
        };
        check_range(
            "the size of the model's input",
            dimensions.iter().product(),
            1,
            limits::MAX_MODEL_INPUT_VALUES,
        )?;
        Ok(Self {
            preprocessor,
            band_count: recipe.spectrum.wavelengths_nm.len(),
            is_second_stage,
            texture,
            shape_scaling,
            cube_pixels: recipe.cube.map(|cube| cube.pixels),
            patch_pixels: recipe.regions.map(|regions| regions.pixels),
            dimensions,
            texture_extractor: TextureExtractor::default(),
            spectrum: Vec::new(),
        })
    }

    /// Returns whether the input depends on `KernelData::cube`.
    pub fn needs_pixels(&self) -> bool {
        self.texture.is_some() || self.cube_pixels.or(self.patch_pixels).is_some()
    }

    /// Returns whether the input needs more than the features that the control thread computes.
    pub fn needs_kernel_data(&self) -> bool {
        self.is_second_stage || self.shape_scaling.is_some() || self.needs_pixels()
    }

    /// Appends one row for the kernel, or one per patch, to `rows`, and the weight of each row to
    /// `areas`: 1 for a kernel, and the pixel count for a patch. Appends nothing if a value is not
    /// finite or a required cube is missing.
    pub fn append_rows(
        &mut self,
        kernel_data: &KernelData,
        rows: &mut Vec<f32>,
        areas: &mut Vec<usize>,
    ) {
        let first_band =
            if self.is_second_stage { kernel_data.spectrum.len() - self.band_count } else { 0 };
        let band_range = first_band..first_band + self.band_count;
        let initial_value_count = rows.len();
        let initial_row_count = areas.len();
        let mut cube = kernel_data.cube.view();
        let mut spectrum = std::mem::take(&mut self.spectrum);
        if self.needs_pixels() {
            if cube.mask.is_empty() {
                return;
            }
            cube.planes.slice_collapse(s![band_range.clone(), .., ..]);
        }
        match self.patch_pixels {
            Some(size) => {
                for (_, patch) in cube.iter_patches(size) {
                    patch.compute_mean(&mut spectrum);
                    self.append_row(&spectrum, kernel_data.shape, patch, rows);
                    areas.push(patch.count_pixels());
                }
            }
            None => {
                self.append_row(
                    &kernel_data.spectrum[band_range.clone()],
                    kernel_data.shape,
                    cube,
                    rows,
                );
                areas.push(1);
            }
        }
        if !rows[initial_value_count..]
            .iter()
            .chain(&kernel_data.spectrum[band_range])
            .all(|value| value.is_finite())
        {
            rows.truncate(initial_value_count);
            areas.truncate(initial_row_count);
        }
        self.spectrum = spectrum;
    }

    fn append_row(
        &mut self,
        spectrum: &[f32],
        shape: Shape,
        cube: CubeView<'_>,
        rows: &mut Vec<f32>,
    ) {
        if let Some(side) = self.cube_pixels {
            return append_cube(&mut self.preprocessor, cube, side, rows);
        }
        if !self.texture.as_ref().is_some_and(|texture| texture.excludes_spectrum) {
            let values = self.preprocessor.apply_f64(spectrum.iter().map(|&value| value.into()));
            rows.extend(values.iter().map(|&value| az::cast::<f64, f32>(value)));
        }
        if let Some(texture) = &self.texture {
            self.texture_extractor.append_features(texture, cube, rows);
        }
        if let Some(scaling) = &self.shape_scaling {
            let mut measures = shape.0;
            scaling.apply(&mut measures);
            rows.extend(measures);
        }
    }
}

/// Appends a features x `side` x `side` tensor of the preprocessed pixels to `output`. The kernel
/// is centred, zero-padded, and downsampled if it is larger than `side`. A pixel with non-finite
/// features, such as a negative one under `absorbance`, is treated as background.
pub fn append_cube(
    preprocessor: &mut Preprocessor,
    cube: CubeView<'_>,
    side: usize,
    output: &mut Vec<f32>,
) {
    let (line_count, sample_count) = cube.mask.dim();
    let start = output.len();
    let source_side = side.max(line_count).max(sample_count);
    let get_source_index = |index: usize, size: usize| {
        ((2 * index + 1) * source_side / (2 * side)).wrapping_sub((source_side - size) / 2)
    };
    output.resize(start + preprocessor.feature_count() * side * side, 0.0);
    for index in 0..side * side {
        let y = get_source_index(index / side, line_count);
        let x = get_source_index(index % side, sample_count);
        if cube.mask.get((y, x)) == Some(&true) {
            let values = preprocessor
                .apply_f64(cube.planes.slice(s![.., y, x]).iter().map(|&value| value.into()));
            if values.iter().all(|value| value.is_finite()) {
                let cells = output[start + index..].iter_mut().step_by(side * side);
                cells.zip(values).for_each(|(cell, &value)| *cell = az::cast(value));
            }
        }
    }
}
