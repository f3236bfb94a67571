//! The network architectures that can be trained.

/// A network whose input is a one-dimensional feature vector.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Architecture {
    /// Multilayer perceptron with one hidden layer of 64 sigmoid units.
    Bpnn,
    /// Three convolutions after a band attention gate.
    CnnAtm,
    /// Three convolutions and a hidden dense layer.
    Basic1dcnn,
    /// Three blocks of two convolutions, and a hidden dense layer.
    Stacked1dcnn,
}

/// A network whose input is an image: a band-pair matrix or a cube.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ImageArchitecture {
    /// VGG on a band-pair matrix.
    Vgg {
        /// Whether to use 8 convolutions with dilation 2 instead of 13 undilated ones.
        is_dilated: bool,
    },
    /// ResNet on a cube.
    Resnet {
        /// Whether it has 34 layers instead of 18.
        is_deep: bool,
        /// Whether it convolves along the bands instead of treating them as channels.
        is_3d: bool,
        /// Whether it has C3DAM attention modules.
        has_attention: bool,
    },
}
