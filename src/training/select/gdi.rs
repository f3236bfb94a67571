//! Grey-value difference of images (GDI), from the aflatoxin paper: ranks bands by how little the
//! pixel histograms of the classes overlap.

use ndarray::{Array3, Axis, s};

use crate::samples::Samples;

const GREY_LEVEL_COUNT: usize = 256;
/// Lower grey levels are treated as background, as in the paper.
const MIN_GREY_LEVEL: usize = 5;

/// Returns, for each of `bands`, the dot product of the normalised class histograms, summed over
/// all ordered pairs of distinct classes.
pub(crate) fn compute_overlaps(
    samples: &Samples<'_>,
    train_samples: &[usize],
    bands: &[usize],
) -> Vec<f64> {
    let mut histograms =
        Array3::<f64>::zeros((bands.len(), samples.classes().len(), GREY_LEVEL_COUNT));
    for &sample in train_samples {
        let cube = &samples.auxiliary.cubes[samples.rows[sample]];
        for (mut histogram, &band) in histograms
            .slice_mut(s![.., samples.get_class(sample), ..])
            .rows_mut()
            .into_iter()
            .zip(bands)
        {
            ndarray::Zip::from(cube.planes.index_axis(Axis(0), samples.source_bands[band]))
                .and(&cube.mask)
                .for_each(|&value, &is_inside| {
                    let grey_level =
                        az::checked_cast::<f32, usize>(255.0 * value.clamp(0.0, 1.0) + 0.5)
                            .unwrap_or(0);
                    histogram[grey_level] += f64::from(is_inside);
                });
        }
    }
    histograms
        .rows_mut()
        .into_iter()
        .for_each(|mut histogram| histogram /= histogram.sum().max(1.0));
    let overlap = |frequencies: ndarray::ArrayView2<'_, f64>| {
        frequencies.sum_axis(Axis(0)).pow2().sum() - frequencies.pow2().sum()
    };
    histograms.slice(s![.., .., MIN_GREY_LEVEL..]).outer_iter().map(overlap).collect()
}
