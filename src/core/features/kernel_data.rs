//! The measurements of one kernel, as they are passed to an inference thread.

use ndarray::{Array2, Array3};

use crate::limits;
use crate::recipe::Shape;
use crate::units::to_f64;
use crate::vision::{Cube, Kernel};

/// Owned measurements of one kernel. Fields that the recipe does not need are left empty.
#[derive(Debug, Clone, Default)]
pub struct KernelData {
    /// Mean reflectance in the bands of every cascade stage, concatenated.
    pub spectrum: Vec<f32>,
    /// Size and shape measures.
    pub shape: Shape,
    /// Per-pixel reflectance in the bands of `spectrum`.
    pub cube: Cube,
}

impl KernelData {
    /// Copies the measurements of `kernel`, reusing the existing allocations.
    pub(crate) fn copy_from(&mut self, kernel: &Kernel<'_>) {
        kernel.spectrum.unwrap_or_default().clone_into(&mut self.spectrum);
        self.shape = kernel.geometry.shape.unwrap_or_default();
        match kernel.cube {
            Some(Cube { planes, mask }) => {
                self.cube.reset(planes.dim().0, mask.dim());
                self.cube.planes.assign(planes);
                self.cube.mask.assign(mask);
            }
            None if self.cube.mask.is_empty() => {}
            None => self.cube.reset(0, (0, 0)),
        }
    }

    /// The area of the synthetic kernel for test vectors, and for recipes without `kernel_pixels`.
    pub const DEFAULT_PIXEL_COUNT: u64 = 400;

    /// Creates a speckled disc of about `pixel_count` pixels with the given `spectrum`. Stored test
    /// vectors depend on the result, so it must never change.
    pub fn synthesize(spectrum: &[f32], pixel_count: u64) -> Self {
        let side = az::cast::<u64, usize>((4 * pixel_count / 3).isqrt())
            .clamp(2, limits::MAX_CUBE_SIDE_PIXELS);
        let squared_offset = |index: usize| (2 * index + 1).abs_diff(side).pow(2);
        let mask = Array2::from_shape_fn((side, side), |(y, x)| {
            squared_offset(y) + squared_offset(x) <= side * side
        });
        let planes = Array3::from_shape_fn((spectrum.len(), side, side), |(band, y, x)| {
            let speckle = to_f64((7 * x * x + 13 * y + 3 * x * y + band / 8) % 17) / 64.0 + 0.875;
            if mask[[y, x]] { spectrum[band] * az::cast::<f64, f32>(speckle) } else { 0.0 }
        });
        let shape = Shape([60.0, 10.0, 7.5, 0.75, 1.0]);
        Self { spectrum: spectrum.to_vec(), shape, cube: Cube { planes, mask } }
    }
}
