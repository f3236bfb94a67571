//! Layer lists of the image networks, shared by training and export.

use super::branch_stack::BranchStack;
use crate::network::architecture::ImageArchitecture;

/// Convolution or pooling parameters for one axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct AxisWindow {
    /// Number of taps in the window.
    pub kernel_size: usize,
    /// Step between windows.
    pub stride: usize,
    /// Padding at each end of the axis.
    pub padding: usize,
    /// Step between taps.
    pub dilation: usize,
}

/// Window parameters for the band, line and sample axes.
pub(crate) type Window = [AxisWindow; 3];

/// The shape of one image's activations.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct TensorShape {
    /// Number of channels.
    pub channels: usize,
    /// Lengths of the band, line and sample axes.
    pub extent: [usize; 3],
}

/// One layer of an image network. Skip connections use a stack of branches.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Layer {
    /// Convolution with this window and filter count. Its weights are (taps x channels) x filters.
    Convolution(Window, usize),
    /// Adds a bias to each channel.
    Bias,
    /// Batch normalisation. Its parameters are offsets from these initial values.
    BatchNorm {
        /// The initial factor.
        gain: f32,
        /// The initial offset.
        shift: f32,
    },
    /// Max pooling.
    Pool(Window),
    /// Rectified linear activation.
    Relu,
    /// Logistic activation.
    Sigmoid,
    /// Mean over all positions.
    GlobalAveragePool,
    /// Pushes a copy of the current value onto the branch stack.
    PushBranch,
    /// Swaps the current value with the top of the branch stack.
    SwapBranch,
    /// Pops a branch and adds it to the current value.
    Add,
    /// Pops a branch and multiplies the current value by it.
    Multiply,
}

use Layer::{
    Add, BatchNorm, Bias, Convolution, GlobalAveragePool, Multiply, Pool, PushBranch, Relu,
    Sigmoid, SwapBranch,
};

const DEFAULT_BATCH_NORM: Layer = BatchNorm { gain: 1.0, shift: 0.0 };

/// The layers and parameter shapes of an image network.
pub(crate) struct ImageNetworkSpec {
    /// The shape of one input image.
    pub input_shape: TensorShape,
    /// Each layer with its input shape, in execution order.
    pub layers: Vec<(Layer, TensorShape)>,
    /// The shape of each parameter, in the order in which the layers use them.
    pub parameter_shapes: Vec<Vec<usize>>,
    /// Multiplications per kernel in the convolutions.
    pub cost: usize,
    output_shape: TensorShape,
    branch_shapes: BranchStack<TensorShape>,
}

impl AxisWindow {
    /// A window that leaves its axis unchanged.
    pub(crate) const IDENTITY: Self = Self::with_same_padding(1, 1);

    /// Creates a window padded so that only `stride` shortens the axis.
    const fn with_same_padding(kernel_size: usize, stride: usize) -> Self {
        Self { kernel_size, stride, padding: kernel_size / 2, dilation: 1 }
    }

    /// Returns the output length for an input of `length`.
    pub(crate) fn compute_output_length(self, length: usize) -> usize {
        (length + 2 * self.padding - self.dilation * (self.kernel_size - 1) - 1) / self.stride + 1
    }

    /// Returns the index on the padded input axis that `tap` of `output` reads.
    pub(crate) fn compute_padded_index(self, output: usize, tap: usize) -> usize {
        output * self.stride + tap * self.dilation
    }
}

impl ImageArchitecture {
    /// Returns the default filter count of the first stage. With 26, the 3D ResNets without
    /// attention match the parameter counts in the rice paper.
    pub(super) fn default_width(self) -> usize {
        match self {
            Self::Vgg { .. } => 16,
            Self::Resnet { is_3d: true, .. } => 26,
            Self::Resnet { .. } => 64,
        }
    }

    pub(super) fn is_3d(self) -> bool {
        matches!(self, Self::Resnet { is_3d: true, .. })
    }

    /// Builds the layer list. `width` is the filter count of the first stage.
    pub(super) fn build_spec(
        self,
        plane_count: usize,
        side: usize,
        width: usize,
        class_count: usize,
    ) -> ImageNetworkSpec {
        let (channels, depth) = if self.is_3d() { (1, plane_count) } else { (plane_count, 1) };
        let input_shape = TensorShape { channels, extent: [depth, side, side] };
        let mut spec = ImageNetworkSpec {
            layers: Vec::new(),
            parameter_shapes: Vec::new(),
            cost: 0,
            input_shape,
            output_shape: input_shape,
            branch_shapes: BranchStack::new(),
        };
        match self {
            Self::Vgg { is_dilated } => spec.add_vgg(is_dilated, width),
            Self::Resnet { is_deep, is_3d, has_attention } => {
                spec.add_resnet(is_deep, is_3d, has_attention, width)
            }
        }
        spec.add_dense(class_count);
        spec
    }
}

impl ImageNetworkSpec {
    fn add_vgg(&mut self, is_dilated: bool, width: usize) {
        let (counts, dilation) =
            if is_dilated { ([1, 1, 2, 2, 2], 2) } else { ([2, 2, 3, 3, 3], 1) };
        let axis_window = AxisWindow { kernel_size: 3, stride: 1, padding: dilation, dilation };
        for (count, factor) in counts.into_iter().zip([1, 2, 4, 8, 8]) {
            for _ in 0..count {
                self.add_layers(&[
                    Convolution([AxisWindow::IDENTITY, axis_window, axis_window], factor * width),
                    DEFAULT_BATCH_NORM,
                    Relu,
                ]);
            }
            if self.output_shape.extent[1] > 1 {
                let halving_window =
                    AxisWindow { kernel_size: 2, stride: 2, padding: 0, dilation: 1 };
                self.add_layers(&[Pool([AxisWindow::IDENTITY, halving_window, halving_window])]);
            }
        }
        for units in [16 * width, 4 * width] {
            self.add_dense(units);
            self.add_layers(&[Relu]);
        }
    }

    fn add_resnet(&mut self, is_deep: bool, is_3d: bool, has_attention: bool, width: usize) {
        let window = |kernel_size, stride| {
            let axis_window = AxisWindow::with_same_padding(kernel_size, stride);
            [if is_3d { axis_window } else { AxisWindow::IDENTITY }, axis_window, axis_window]
        };
        self.add_attention(has_attention);
        self.add_layers(&[
            Convolution(window(if is_3d { 5 } else { 7 }, 2), width),
            DEFAULT_BATCH_NORM,
            Relu,
            Pool(window(3, 2)),
        ]);
        for (stage, block_count) in
            if is_deep { [3, 4, 6, 3] } else { [2; 4] }.into_iter().enumerate()
        {
            for block in 0..block_count {
                let filters = width << stage;
                let stride = if stage > 0 && block == 0 { 2 } else { 1 };
                self.add_layers(&[
                    PushBranch,
                    Convolution(window(3, stride), filters),
                    DEFAULT_BATCH_NORM,
                    Relu,
                ]);
                self.add_layers(&[Convolution(window(3, 1), filters), DEFAULT_BATCH_NORM]);
                self.add_attention(has_attention);
                if stride > 1 {
                    self.add_layers(&[
                        SwapBranch,
                        Convolution(window(1, stride), filters),
                        DEFAULT_BATCH_NORM,
                    ]);
                }
                self.add_layers(&[Add, Relu]);
            }
        }
        self.add_layers(&[GlobalAveragePool]);
    }

    /// Adds a C3DAM module if `has_attention`. Its gates start near 1, so it is initially close to
    /// the identity.
    fn add_attention(&mut self, has_attention: bool) {
        let spectral_window =
            [AxisWindow::with_same_padding(3, 1), AxisWindow::IDENTITY, AxisWindow::IDENTITY];
        if has_attention {
            let gate_convolution = Convolution(spectral_window, self.output_shape.channels);
            self.add_layers(&[
                PushBranch,
                gate_convolution,
                Sigmoid,
                BatchNorm { gain: 0.1, shift: 1.0 },
                Pool(spectral_window),
                Multiply,
            ]);
        }
    }

    /// Adds a dense layer, as a convolution whose window covers the full extent.
    fn add_dense(&mut self, units: usize) {
        let window = self
            .output_shape
            .extent
            .map(|kernel_size| AxisWindow { kernel_size, ..AxisWindow::IDENTITY });
        self.add_layers(&[Convolution(window, units), Bias]);
    }

    fn add_layers(&mut self, layers: &[Layer]) {
        for &layer in layers {
            let input_shape = self.output_shape;
            let output_shape = &mut self.output_shape;
            self.layers.push((layer, input_shape));
            if let Convolution(window, _) | Pool(window) = layer {
                output_shape.extent = [0, 1, 2]
                    .map(|axis| window[axis].compute_output_length(input_shape.extent[axis]));
            }
            match layer {
                Convolution(window, filters) => {
                    let fan_in =
                        window.iter().map(|axis_window| axis_window.kernel_size).product::<usize>()
                            * input_shape.channels;
                    self.parameter_shapes.push(vec![fan_in, filters]);
                    self.cost += fan_in * filters * output_shape.extent.iter().product::<usize>();
                    output_shape.channels = filters;
                }
                Bias => self.parameter_shapes.push(vec![output_shape.channels]),
                BatchNorm { .. } => self
                    .parameter_shapes
                    .extend([vec![output_shape.channels], vec![output_shape.channels]]),
                GlobalAveragePool => output_shape.extent = [1; 3],
                PushBranch => *output_shape = self.branch_shapes.push(input_shape),
                SwapBranch => *output_shape = self.branch_shapes.swap(input_shape),
                Add | Multiply => _ = self.branch_shapes.pop(),
                Pool(_) | Relu | Sigmoid => {}
            }
        }
    }
}
