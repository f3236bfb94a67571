//! Statistics of a few lines of an image, which show whether it holds counts or reflectance.

use ndarray::{Array2, Axis};
use seedsort_core::error::Result;
use seedsort_core::statistics::compute_median;
use seedsort_core::units::Band;
use seedsort_io::envi::EnviReader;

const MAX_SAMPLED_LINES: u64 = 16;
/// The number of bands whose median is a pixel's level. A median ignores noisy outer bands.
const MAX_LEVEL_BANDS: usize = 9;
/// The brightest 1 in this many pixels may be specular highlights.
const HIGHLIGHT_DIVISOR: usize = 100;

/// Statistics of evenly spaced lines, in the file's units.
pub(super) struct ImageSample {
    /// The 99th percentile of the pixels' levels. `None` if no pixel has data other than zero.
    pub bright_level: Option<f32>,
    /// The bands that have no data while others do, in ascending order.
    pub empty_bands: Vec<Band>,
}

impl ImageSample {
    /// Samples the image of `reader`.
    pub(super) fn read(reader: &mut EnviReader) -> Result<Self> {
        let header = reader.header().clone();
        let bands: Vec<_> = (0..header.band_count).map(Band).collect();
        let mut line = Array2::<f32>::zeros((header.band_count, header.sample_count));
        let mut empty_bands = bands.clone();
        let mut levels = Vec::new();
        let mut values = Vec::new();
        let line_step = header.line_count.div_ceil(MAX_SAMPLED_LINES);
        for line_index in (line_step / 2..header.line_count).step_by(az::cast(line_step)) {
            reader.read_line(line_index, &bands, line.as_slice_mut().expect("`line` is dense"))?;
            empty_bands.retain(|band| line.row(band.0).iter().all(|&v| header.is_missing(v)));
            for pixel in line.axis_iter(Axis(1)) {
                let band_step = header.band_count.div_ceil(MAX_LEVEL_BANDS);
                values.clear();
                values.extend(
                    (0..header.band_count)
                        .step_by(band_step)
                        .map(|band| pixel[band])
                        .filter(|&value| value != 0.0 && !header.is_missing(value)),
                );
                if !values.is_empty() {
                    levels.push(compute_median(&mut values));
                }
            }
        }
        if levels.is_empty() {
            return Ok(Self { bright_level: None, empty_bands: Vec::new() });
        }
        let rank = levels.len() / HIGHLIGHT_DIVISOR;
        let (_, &mut bright_level, _) = levels.select_nth_unstable_by(rank, |a, b| b.total_cmp(a));
        Ok(Self { bright_level: Some(bright_level), empty_bands })
    }
}
