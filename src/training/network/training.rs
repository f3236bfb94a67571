//! Trains networks with `burn`. Random numbers come from a per-fit generator, because `burn`'s is
//! shared by all threads and would make folds that train in parallel non-deterministic.

use burn::module::{Module, Param};
use burn::optim::{AdamWConfig, GradientsParams};
use burn::tensor::activation::{log_softmax, relu, sigmoid, softmax};
use burn::tensor::module::{conv1d, linear, max_pool1d};
use burn::tensor::ops::{ConvOptions, MaxPoolOptions};
use burn::tensor::{Device, Tensor, TensorData};
use fastrand::Rng;
use ndarray::{Array2, ArrayD, ArrayView2};
use seedsort_core::error::{Result, bail};
use seedsort_core::units::to_f64;

use super::architecture::Architecture;
use super::export;
use super::layers::{Layer, NetworkSpec};
use crate::graph_builder::TrainedModel;
use crate::linalg::select_rows;
use crate::training_set::{FitOptions, TrainingSet};

pub(super) const BATCH_SIZE: usize = 32;
pub(super) const WEIGHT_DECAY: f32 = 0.008;
/// Approximate number of optimiser steps when the epoch count is not specified.
const DEFAULT_STEP_COUNT: usize = 1_000;
const FES_STEP_COUNT: usize = 300;
/// Strong decay stops the layers memorising rows, so the gate must find the informative bands.
const FES_WEIGHT_DECAY: f32 = 5.0;
const FES_PERMUTATION_COUNT: usize = 5;
/// Multiplies the gate's weights, so that they learn faster than the following layers.
const GATE_GAIN: f32 = 5.0;

pub(super) struct Schedule {
    /// Number of passes over the training rows.
    pub epochs: usize,
    /// Rows per optimiser step.
    pub batch_size: usize,
    /// Initial learning rate.
    pub learning_rate: f64,
    /// AdamW weight decay.
    pub weight_decay: f32,
}

#[derive(Module, Debug)]
pub(super) struct Network {
    /// Flat parameter tensors, reshaped where they are used.
    pub parameters: Vec<Param<Tensor<1>>>,
}

/// The trained parameters and the mean loss of each epoch.
type TrainingResult = Result<(Vec<ArrayD<f32>>, Vec<f64>)>;

/// Trains `architecture` and exports it. `epochs` defaults to about `DEFAULT_STEP_COUNT` steps.
pub(crate) fn fit(
    architecture: Architecture,
    training_set: TrainingSet<'_>,
    epochs: Option<usize>,
    fit_options: FitOptions,
) -> Result<TrainedModel> {
    let spec = architecture.build_spec(training_set.feature_count(), training_set.output_count());
    let epochs = epochs.unwrap_or(
        DEFAULT_STEP_COUNT.div_ceil(training_set.row_count().div_ceil(BATCH_SIZE)).clamp(3, 200),
    );
    let learning_rate = if architecture == Architecture::Bpnn { 2e-2 } else { 1e-3 };
    let (parameters, losses) = train(
        &spec,
        training_set.x,
        training_set.y,
        Schedule { epochs, batch_size: BATCH_SIZE, learning_rate, weight_decay: WEIGHT_DECAY },
        fit_options,
    )?;
    let mut trained_model = export::build_graph(
        &spec,
        &parameters,
        training_set.feature_count(),
        training_set.output_count(),
    );
    trained_model.losses = losses;
    Ok(trained_model)
}

/// Returns the CNN-FES importance of each band:
/// ln(gate / upper quartile of its gates under permuted labels).
pub(crate) fn compute_band_importance(
    training_set: TrainingSet<'_>,
    fit_options: FitOptions,
) -> Result<Vec<f64>> {
    let spec =
        NetworkSpec::build_cnn_fes(training_set.feature_count(), training_set.output_count());
    let epochs = FES_STEP_COUNT.div_ceil(training_set.row_count().div_ceil(BATCH_SIZE));
    let mut order = (0..training_set.row_count()).collect::<Vec<_>>();
    let mut rng = fit_options.create_rng();
    let y = if training_set.output_count() == 1 {
        (&training_set.y - training_set.y.mean().unwrap_or(0.0)) / training_set.y.std(0.0)
    } else {
        training_set.y.to_owned()
    };
    let mut gates = Vec::new();
    for _ in 0..=FES_PERMUTATION_COUNT {
        let fit_options = FitOptions { seed: rng.u64(..), ..fit_options };
        let (parameters, _) = train(
            &spec,
            training_set.x,
            select_rows(y.view(), &order).view(),
            Schedule {
                epochs,
                batch_size: BATCH_SIZE,
                learning_rate: 3e-3,
                weight_decay: FES_WEIGHT_DECAY,
            },
            fit_options,
        )?;
        let gate = parameters[0].mapv(|weight| f64::from(GATE_GAIN * weight).exp());
        gates.push(&gate / gate.sum());
        rng.shuffle(&mut order);
    }
    let importance = (0..training_set.feature_count()).map(|band| {
        let mut permuted_gates: Vec<_> = gates[1..].iter().map(|gate| gate[band]).collect();
        permuted_gates.sort_by(f64::total_cmp);
        ((1e-10 + gates[0][band]) / permuted_gates[(FES_PERMUTATION_COUNT - 1) * 3 / 4]).ln()
    });
    Ok(importance.collect())
}

fn train(
    spec: &NetworkSpec,
    x: ArrayView2<'_, f64>,
    y: ArrayView2<'_, f64>,
    schedule: Schedule,
    fit_options: FitOptions,
) -> TrainingResult {
    let x = x.mapv(az::cast::<f64, f32>);
    run_gradient_descent(
        &spec.parameter_shapes,
        y,
        schedule,
        fit_options,
        &mut |network, batch, rng| {
            network.forward(spec, to_tensor(select_rows(x.view(), batch)), rng)
        },
    )
}

pub(super) fn get_device() -> Device {
    Device::flex().autodiff()
}

fn to_tensor(values: Array2<f32>) -> Tensor<2> {
    let (row_count, column_count) = values.dim();
    Tensor::from_data(
        TensorData::new(values.into_raw_vec_and_offset().0, [row_count, column_count]),
        &get_device(),
    )
}

/// Trains with AdamW and cosine learning-rate decay. `forward` returns the outputs for a batch of
/// row indices.
pub(super) fn run_gradient_descent(
    shapes: &[Vec<usize>],
    y: ArrayView2<'_, f64>,
    Schedule { epochs, batch_size, learning_rate, weight_decay }: Schedule,
    fit_options: FitOptions,
    forward: &mut dyn FnMut(&Network, &[usize], &mut Rng) -> Tensor<2>,
) -> TrainingResult {
    let y = y.mapv(az::cast::<f64, f32>);
    let mut rng = fit_options.create_rng();
    let mut network = Network::new(shapes, &mut rng, &get_device());
    let mut optimiser =
        AdamWConfig::new().with_weight_decay(weight_decay).with_epsilon(1e-8).init();
    let mut order = (0..y.nrows()).collect::<Vec<_>>();
    let mut losses = Vec::new();
    let batch_count = y.nrows().div_ceil(batch_size);
    for epoch in 0..epochs {
        rng.shuffle(&mut order);
        let mut total_loss = 0.0;
        for (batch, step) in order.chunks(batch_size).zip(epoch * batch_count..) {
            fit_options.check_deadline()?;
            let outputs = forward(&network, batch, &mut rng);
            let targets = to_tensor(select_rows(y.view(), batch));
            let loss = match y.ncols() {
                1 => (outputs - targets).square().sum(),
                _ => -(log_softmax(outputs, 1) * targets).sum(),
            };
            total_loss += f64::from(loss.clone().into_scalar::<f32>());
            let gradients =
                GradientsParams::from_grads((loss / to_f64(BATCH_SIZE)).backward(), &network);
            let progress = to_f64(step) / to_f64(epochs * batch_count);
            network = optimiser.step(
                learning_rate * (0.5 + 0.5 * (std::f64::consts::PI * progress).cos()),
                network,
                gradients,
            );
        }
        if !total_loss.is_finite() {
            bail!(
                Training,
                "the network's loss is not finite",
                "check the spectra for extreme values, or use other preprocessing"
            );
        }
        losses.push(total_loss / to_f64(y.nrows()));
        tracing::debug!("epoch {} of {epochs}: loss {:.4}", epoch + 1, losses[epoch]);
    }
    let values = network.parameters.iter().zip(shapes).map(|(parameter, shape)| {
        let values = parameter.val().into_data().iter::<f32>().collect();
        ArrayD::from_shape_vec(shape.clone(), values)
            .expect("the parameter was created with this shape")
    });
    Ok((values.collect(), losses))
}

impl Network {
    /// Initialises weights uniformly with variance 1 / fan-in, and biases to zero. The output layer
    /// starts near zero, so that the initial predictions are close to uniform.
    fn new(shapes: &[Vec<usize>], rng: &mut Rng, device: &Device) -> Self {
        let parameter = |(index, shape): (usize, &Vec<usize>)| {
            let bound = match shape[..] {
                [fan_in, _] if index + 2 == shapes.len() => 0.03 / to_f64(fan_in),
                [fan_in, _] => 3.0 / to_f64(fan_in),
                [_, channels, width] => 3.0 / to_f64(channels * width),
                _ => 0.0,
            };
            let bound = az::cast::<f64, f32>(bound.sqrt());
            let size = shape.iter().product();
            let values: Vec<_> = (0..size).map(|_| bound * (2.0 * rng.f32() - 1.0)).collect();
            Param::from_data(TensorData::new(values, [size]), device)
        };
        Self { parameters: shapes.iter().enumerate().map(parameter).collect() }
    }

    fn forward(&self, spec: &NetworkSpec, inputs: Tensor<2>, rng: &mut Rng) -> Tensor<2> {
        let mut parameters = self.parameters.iter().map(Param::val);
        let mut next_parameter =
            || parameters.next().expect("the spec lists every layer's parameters");
        let dense = |x: Tensor<3>, weights: Tensor<1>, bias: Tensor<1>| -> Tensor<3> {
            let x = x.flatten::<2>(1, 2);
            let [units] = bias.dims();
            let weights = weights.reshape([x.dims()[1], units]);
            linear(x, weights, Some(bias)).unsqueeze_dim(1)
        };
        // Rows x channels x length.
        let mut x: Tensor<3> = inputs.unsqueeze_dim(1);
        for layer in &spec.layers {
            let [_, channels, length] = x.dims();
            x = match *layer {
                Layer::Attention => {
                    let bottleneck = relu(dense(x.clone(), next_parameter(), next_parameter()));
                    x * sigmoid(dense(bottleneck, next_parameter(), next_parameter()))
                }
                Layer::BandWeights => {
                    x * (softmax(next_parameter() * GATE_GAIN, 0) * to_f64(length)).unsqueeze()
                }
                Layer::Convolution { filters } => conv1d(
                    x,
                    next_parameter().reshape([filters, channels, 3]),
                    Some(next_parameter()),
                    ConvOptions::new([1], [1], [1], 1),
                ),
                // max(a, b) = relu(b - a) + a: much faster than `max_pool1d` if windows overlap.
                Layer::Pool { stride: 1 } => {
                    let left = x.clone().narrow(2, 0, length - 1);
                    let right = x.narrow(2, 1, length - 1);
                    relu(right - left.clone()) + left
                }
                Layer::Pool { stride } => {
                    max_pool1d(x, MaxPoolOptions::new([2]).with_stride([stride]))
                }
                Layer::Relu => relu(x),
                Layer::Elu => {
                    let positive = relu(x.clone());
                    (x - positive.clone()).exp() + positive - 1.0
                }
                Layer::Sigmoid => sigmoid(x),
                Layer::Dropout(drop_probability) => {
                    let mask = (0..x.shape().num_elements()).map(|_| {
                        f32::from(rng.f32() >= drop_probability) / (1.0 - drop_probability)
                    });
                    let mask =
                        Tensor::from_data(TensorData::new(mask.collect(), x.dims()), &x.device());
                    x * mask
                }
                Layer::Dense { .. } => dense(x, next_parameter(), next_parameter()),
            };
        }
        x.flatten(1, 2)
    }
}
