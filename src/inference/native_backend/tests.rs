//! Compares random networks with a direct, channels-first evaluation of ONNX's definitions.

use az::Az;
use fastrand::Rng;

use super::*;
use crate::onnx::{Node, Tensor, ValueInfo};

/// The values of one kernel, indexed by channel and then by position.
type Channels = Vec<Vec<f64>>;

/// A graph under construction, and the expected values of each kernel at its last node.
struct RandomNetwork {
    rng: Rng,
    graph: Graph,
    last_value: String,
    kernels: Vec<Channels>,
}

impl RandomNetwork {
    fn new(rng: Rng, input: &[f32], feature_count: usize) -> Self {
        let to_channels = |row: &[f32]| vec![row.iter().copied().map(f64::from).collect()];
        Self {
            rng,
            graph: Graph { input: vec![ValueInfo::new_float_tensor("x", &[])], ..Graph::default() },
            last_value: "x".to_owned(),
            kernels: input.chunks(feature_count).map(to_channels).collect(),
        }
    }

    fn channel_count(&self) -> usize {
        self.kernels[0].len()
    }

    fn length(&self) -> usize {
        self.kernels[0][0].len()
    }

    /// Adds a random initializer, and returns its name and its values.
    fn add_weights(&mut self, dims: &[usize]) -> (String, Vec<f64>) {
        let name = format!("weights{}", self.graph.initializer.len());
        let values: Vec<_> =
            (0..dims.iter().product::<usize>()).map(|_| self.rng.f32() - 0.5).collect();
        self.graph.initializer.push(Tensor::from_floats(&name, dims, values.clone()));
        (name, values.into_iter().map(f64::from).collect())
    }

    /// Appends `node` after the last one, and applies `evaluate` to each kernel.
    fn append_node(&mut self, mut node: Node, evaluate: impl Fn(&Channels) -> Channels) {
        node.input.insert(0, self.last_value.clone());
        self.last_value = format!("value{}", self.graph.node.len());
        node.output = vec![self.last_value.clone()];
        self.graph.node.push(node);
        self.graph.output = vec![ValueInfo::new_float_tensor(&self.last_value, &[])];
        self.kernels = self.kernels.iter().map(evaluate).collect();
    }

    fn append_convolution(&mut self, filter_count: usize, width: usize, stride: usize) {
        let channel_count = self.channel_count();
        let pad_begin = self.rng.usize(..3);
        let pad_end = self.rng.usize(..3).max(width.saturating_sub(self.length()));
        let output_length = (pad_begin + self.length() + pad_end - width) / stride + 1;
        let (weights_name, weights) = self.add_weights(&[filter_count, channel_count, width]);
        let (bias_name, bias) = self.add_weights(&[filter_count]);
        let compute_output = |kernel: &Channels, filter: usize, position: usize| {
            let mut sum = bias[filter];
            for (channel, values) in kernel.iter().enumerate() {
                for tap in 0..width {
                    let index = (position * stride + tap).checked_sub(pad_begin);
                    let value = index.and_then(|index| values.get(index)).unwrap_or(&0.0);
                    sum += value * weights[(filter * channel_count + channel) * width + tap];
                }
            }
            sum
        };
        let node = Node::new("Conv", &[&weights_name, &bias_name], "")
            .with_ints("strides", &[stride.az()])
            .with_ints("pads", &[pad_begin.az(), pad_end.az()]);
        self.append_node(node, |kernel| {
            let apply_filter = |filter| {
                (0..output_length)
                    .map(|position| compute_output(kernel, filter, position))
                    .collect()
            };
            (0..filter_count).map(apply_filter).collect()
        });
    }

    fn append_activation(&mut self) {
        let op_type = self.rng.choice(["Relu", "Elu", "Sigmoid", "Tanh", "Identity"]).unwrap();
        let activate = |&x: &f64| match op_type {
            "Relu" => x.max(0.0),
            "Elu" if x < 0.0 => x.exp_m1(),
            "Sigmoid" => 1.0 / (1.0 + (-x).exp()),
            "Tanh" => x.tanh(),
            _ => x,
        };
        self.append_node(Node::new(op_type, &[], ""), |kernel| {
            kernel.iter().map(|values| values.iter().map(activate).collect()).collect()
        });
    }

    fn append_max_pool(&mut self) {
        let width = self.rng.usize(1..=self.length().min(4));
        let stride = self.rng.usize(1..3);
        let node = Node::new("MaxPool", &[], "")
            .with_ints("kernel_shape", &[width.az()])
            .with_ints("strides", &[stride.az()]);
        let find_maximum = |window: &[f64]| window.iter().copied().fold(f64::MIN, f64::max);
        let pool =
            |values: &Vec<f64>| values.windows(width).step_by(stride).map(find_maximum).collect();
        self.append_node(node, |kernel| kernel.iter().map(pool).collect());
    }

    fn append_dense(&mut self) {
        self.append_node(Node::new("Flatten", &[], ""), |kernel| vec![kernel.concat()]);
        let input_count = self.length();
        let output_count = self.rng.usize(1..12);
        let is_transposed = self.rng.bool();
        let dims =
            if is_transposed { [output_count, input_count] } else { [input_count, output_count] };
        let (weights_name, weights) = self.add_weights(&dims);
        let (bias_name, bias) = self.add_weights(&[output_count]);
        let get_weight = |input: usize, output: usize| {
            weights[if is_transposed {
                output * input_count + input
            } else {
                input * output_count + output
            }]
        };
        let node = Node::new("Gemm", &[&weights_name, &bias_name], "")
            .with_int("transB", is_transposed.into());
        self.append_node(node, |kernel| {
            let compute_output = |output: usize| {
                let terms =
                    (0..input_count).map(|input| kernel[0][input] * get_weight(input, output));
                bias[output] + terms.sum::<f64>()
            };
            vec![(0..output_count).map(compute_output).collect()]
        });
    }
}

#[test]
fn random_networks_match_a_direct_evaluation() {
    let mut winograd_count = 0;
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let feature_count = rng.usize(1..20);
        let input: Vec<_> = (0..rng.usize(2..5) * feature_count).map(|_| rng.f32()).collect();
        let mut expected = RandomNetwork::new(rng.fork(), &input, feature_count);
        for _ in 0..rng.usize(1..4) {
            if seed % 3 == 0 {
                expected.append_convolution(16 * rng.usize(1..3), 3, 1);
            } else {
                expected.append_convolution(rng.usize(2..6), rng.usize(1..6), rng.usize(1..4));
            }
            expected.append_activation();
            if rng.bool() {
                expected.append_max_pool();
            }
        }
        expected.append_dense();

        let mut network = Network::from_graph(&expected.graph, feature_count)
            .unwrap_or_else(|| panic!("seed {seed}"));
        let layers = network.convolution_layers.iter();
        winograd_count += layers.filter(|layer| matches!(layer, Layer::Winograd(_))).count();
        // Small groups exercise the reuse of buffers that hold the previous group's values.
        network.group_size = rng.usize(1..4);
        let mut actual = Vec::new();
        network.run(&[], &input, &mut actual).unwrap();
        let expected = expected.kernels.concat().concat();
        assert_eq!(actual.len(), expected.len(), "seed {seed}");
        for (actual, expected) in actual.into_iter().map(f64::from).zip(expected) {
            let tolerance = 2e-4 * expected.abs().max(1.0);
            assert!((actual - expected).abs() <= tolerance, "seed {seed}: {actual} != {expected}");
        }
    }
    assert!(winograd_count >= 10, "only {winograd_count} layers used Winograd's algorithm");
}

#[test]
fn a_convolution_with_an_unsupported_attribute_is_left_to_the_engine() {
    let mut network = RandomNetwork::new(Rng::with_seed(0), &[0.0; 12], 12);
    network.append_convolution(2, 3, 1);
    network.append_dense();
    let mut graph = network.graph;
    assert!(Network::from_graph(&graph, 12).is_some());
    graph.node[0] = graph.node[0].clone().with_ints("dilations", &[2]);
    assert!(Network::from_graph(&graph, 12).is_none());
}
