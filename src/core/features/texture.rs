//! Texture features of the greyscale images of a kernel's principal components.

use ndarray::Array2;

use super::glcm::{self, BACKGROUND_LEVEL, LEVEL_COUNT};
use crate::recipe::Texture;
use crate::simd::run_vectorized;
use crate::units::to_f64;
use crate::vision::CubeView;

/// Computes texture features with reusable buffers.
#[derive(Default)]
pub struct TextureExtractor {
    scores: Vec<f32>,
    levels: Vec<u8>,
}

impl TextureExtractor {
    /// Appends the features of each component's image to `features`.
    pub fn append_features(
        &mut self,
        texture: &Texture,
        cube: CubeView<'_>,
        features: &mut Vec<f32>,
    ) {
        let start = features.len();
        for component_index in 0..texture.components.len() {
            self.compute_levels(texture, component_index, cube);
            let image = ndarray::ArrayView2::from_shape(cube.mask.dim(), &self.levels);
            features.extend(
                glcm::compute_features(image.expect("a level for each pixel")).as_flattened(),
            );
        }
        if let Some(scaling) = &texture.scaling {
            scaling.apply(&mut features[start..]);
        }
    }

    /// Returns the image of one component: grey levels 0 to 31, and 32 outside the kernel.
    pub fn compute_image(
        &mut self,
        texture: &Texture,
        component_index: usize,
        cube: CubeView<'_>,
    ) -> Array2<u8> {
        self.compute_levels(texture, component_index, cube);
        Array2::from_shape_vec(cube.mask.dim(), self.levels.clone())
            .expect("a level for each pixel")
    }

    fn compute_levels(&mut self, texture: &Texture, component_index: usize, cube: CubeView<'_>) {
        self.scores.clear();
        self.scores.resize(cube.mask.len(), 0.0);
        run_vectorized(
            #[inline(always)]
            || {
                for (plane, weight) in
                    cube.planes.outer_iter().zip(&texture.components[component_index])
                {
                    let add = |(score, value): (&mut f32, &f32)| *score += weight * value;
                    match plane.to_slice() {
                        Some(values) => self.scores.iter_mut().zip(values).for_each(add),
                        None => self.scores.iter_mut().zip(plane).for_each(add),
                    }
                }
            },
        );
        let [low, high] = texture.ranges[component_index];
        let levels_per_score = az::cast::<f64, f32>(to_f64(LEVEL_COUNT)) / (high - low);
        let quantize = |(score, &is_inside): (&f32, &bool)| {
            if is_inside {
                az::checked_cast(
                    ((score - low) * levels_per_score).clamp(0.0, f32::from(BACKGROUND_LEVEL - 1)),
                )
                .unwrap_or(0)
            } else {
                BACKGROUND_LEVEL
            }
        };
        self.levels.clear();
        self.levels.extend(self.scores.iter().zip(cube.mask).map(quantize));
    }
}
