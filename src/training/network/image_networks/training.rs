//! Trains an image network and exports it.

use fastrand::Rng;
use seedsort_core::error::Result;

use super::{export, forward};
use crate::graph_builder::TrainedModel;
use crate::network::architecture::ImageArchitecture;
use crate::network::image_source::ImageSource;
use crate::network::training::{BATCH_SIZE, Schedule, WEIGHT_DECAY, run_gradient_descent};
use crate::training_set::FitOptions;

/// Approximate number of optimiser steps when the epoch count is not specified.
const DEFAULT_STEP_COUNT: usize = 300;
const LEARNING_RATE: f64 = 2e-3;

/// Trains `architecture` and exports it. `width` is the filter count of the first stage.
pub(crate) fn fit_image_network(
    architecture: ImageArchitecture,
    ImageSource { plane_count, side, append_image, y }: ImageSource<'_>,
    epochs: Option<usize>,
    width: Option<usize>,
    fit_options: FitOptions,
) -> Result<TrainedModel> {
    let spec = architecture.build_spec(
        plane_count,
        side,
        width.unwrap_or(architecture.default_width()),
        y.ncols(),
    );
    // Equalise the batch sizes: a small final batch would give noisy batch-norm statistics.
    let batch_count = y.nrows().div_ceil(BATCH_SIZE);
    let epochs = epochs.unwrap_or(DEFAULT_STEP_COUNT.div_ceil(batch_count).clamp(3, 100));
    let schedule = Schedule {
        epochs,
        batch_size: y.nrows().div_ceil(batch_count),
        learning_rate: LEARNING_RATE,
        weight_decay: WEIGHT_DECAY,
    };
    let mut statistics = Vec::new();
    let mut image = Vec::new();
    let (parameters, losses) = run_gradient_descent(
        &spec.parameter_shapes,
        y,
        schedule,
        fit_options,
        &mut |network, batch, rng| {
            let mut images = Vec::new();
            for &row in batch {
                image.clear();
                append_image(row, &mut image);
                match architecture {
                    ImageArchitecture::Vgg { .. } => images.extend_from_slice(&image),
                    ImageArchitecture::Resnet { .. } => {
                        augment_image(&image, side, rng, &mut images)
                    }
                }
            }
            forward::forward(&spec, network, images, batch.len(), &mut statistics)
        },
    )?;
    let input_shape =
        [&[1][..usize::from(architecture.is_3d())], &[plane_count, side, side]].concat();
    let mut trained_model =
        export::build_graph(&spec, &parameters, &statistics, input_shape, y.ncols());
    trained_model.losses = losses;
    Ok(trained_model)
}

/// Appends `image` to `out` under a random one of the 8 symmetries of a square, because kernels
/// have arbitrary orientation.
fn augment_image(image: &[f32], side: usize, rng: &mut Rng, out: &mut Vec<f32>) {
    let shape = (image.len() / (side * side), side, side);
    let mut planes = ndarray::ArrayView3::from_shape(shape, image)
        .expect("the image length is a multiple of side x side");
    for axis in [1, 2].into_iter().filter(|_| rng.bool()) {
        planes.invert_axis(ndarray::Axis(axis));
    }
    if rng.bool() {
        planes.swap_axes(1, 2);
    }
    out.extend(planes);
}
