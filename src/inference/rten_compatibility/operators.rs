//! The operators and attributes that the built-in engine accepts.
//!
//! `tests/it/engine_agreement.rs` fails for an entry that no generated graph compares with ONNX
//! Runtime. `rten` itself rejects the values that it does not implement.

/// Operators that accept the same attributes. Both fields are space-separated names.
struct OperatorGroup {
    op_types: &'static str,
    attributes: &'static str,
}

const fn define_group(op_types: &'static str, attributes: &'static str) -> OperatorGroup {
    OperatorGroup { op_types, attributes }
}

const OPERATOR_GROUPS: &[OperatorGroup] = &[
    define_group(
        "Abs Acos Acosh Add And Asin Asinh Atan Atanh Ceil Cos Cosh Div DynamicQuantizeLinear \
         Equal Erf Exp Expand Floor GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual \
         HardSwish Identity IsNaN Less LessOrEqual Log MatMul MatMulInteger Max Mean Min Mul Neg \
         NonZero Not Or Pow PRelu Range Reciprocal Relu Round SequenceAt SequenceConstruct \
         SequenceErase SequenceInsert SequenceLength Sigmoid Sign Sin Sinh Size Softplus Softsign \
         Sqrt Sub Sum Tan Tanh Tile Where Xor",
        "",
    ),
    define_group("Concat Flatten Gather GatherElements LogSoftmax OneHot Scatter Softmax", "axis"),
    define_group("ArgMax ArgMin", "axis keepdims select_last_index"),
    define_group("Attention", "is_causal kv_num_heads q_num_heads scale softcap"),
    define_group(
        "AveragePool",
        "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
    ),
    define_group("BatchNormalization", "epsilon momentum spatial training_mode"),
    define_group("Cast", "round_mode saturate to"),
    define_group("CastLike", "round_mode saturate"),
    define_group("Clip", "max min"),
    define_group("ConcatFromSequence", "axis new_axis"),
    define_group("Constant", "value value_float value_floats value_int value_ints"),
    define_group("ConstantOfShape", "value"),
    define_group("Conv ConvInteger", "auto_pad dilations group kernel_shape pads strides"),
    define_group(
        "ConvTranspose",
        "auto_pad dilations group kernel_shape output_padding pads strides",
    ),
    define_group("CumSum", "exclusive reverse"),
    define_group("DepthToSpace", "blocksize mode"),
    define_group("DequantizeLinear", "axis block_size output_dtype"),
    define_group("Einsum", "equation"),
    define_group("Elu LeakyRelu Swish", "alpha"),
    define_group("EyeLike", "dtype k"),
    define_group("GatherND", "batch_dims"),
    define_group("Gelu", "approximate"),
    define_group("Gemm", "alpha beta transA transB"),
    define_group("GridSample", "align_corners mode padding_mode"),
    define_group("GRU", "activations direction hidden_size layout linear_before_reset"),
    define_group("HardSigmoid", "alpha beta"),
    define_group("If", "else_branch then_branch"),
    define_group("InstanceNormalization", "epsilon"),
    define_group("IsInf", "detect_negative detect_positive"),
    define_group("LayerNormalization RMSNormalization", "axis epsilon stash_type"),
    define_group("Loop", "body"),
    define_group("LpNormalization", "axis p"),
    define_group("LSTM", "activations direction hidden_size input_forget layout"),
    define_group("MaxPool", "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"),
    define_group("Mod", "fmod"),
    define_group("Pad", "mode pads value"),
    define_group("QuantizeLinear", "axis block_size output_dtype precision saturate"),
    define_group(
        "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd \
         ReduceSum ReduceSumSquare",
        "axes keepdims noop_with_empty_axes",
    ),
    define_group("Reshape", "allowzero"),
    define_group(
        "Resize",
        "antialias coordinate_transformation_mode cubic_coeff_a exclude_outside \
         extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
    ),
    define_group("ReverseSequence", "batch_axis time_axis"),
    define_group("RotaryEmbedding", "interleaved num_heads rotary_embedding_dim"),
    define_group("ScatterElements", "axis reduction"),
    define_group("ScatterND", "reduction"),
    define_group("SequenceEmpty", "dtype"),
    define_group("Shape", "end start"),
    define_group("Slice", "axes ends starts"),
    define_group("Split", "axis num_outputs split"),
    define_group("SplitToSequence", "axis keepdims"),
    define_group("Squeeze Unsqueeze", "axes"),
    define_group("TopK", "axis k largest sorted"),
    define_group("Transpose", "perm"),
    define_group("Trilu", "upper"),
    define_group("Upsample", "mode scales"),
    // These are in `ai.onnx.ml`, and `ml_op_lowering` replaces them.
    define_group(
        "LinearClassifier",
        "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform",
    ),
    define_group("LinearRegressor", "coefficients intercepts post_transform targets"),
    define_group("Normalizer", "norm"),
    define_group("Scaler", "offset scale"),
];

/// An operator that the built-in engine accepts.
#[derive(Clone, Copy)]
pub struct AcceptedOperator {
    /// Operator name, such as `Conv`.
    pub op_type: &'static str,
    attributes: &'static str,
}

impl AcceptedOperator {
    /// Returns every accepted operator.
    pub fn iter_all() -> impl Iterator<Item = Self> {
        OPERATOR_GROUPS.iter().flat_map(|&OperatorGroup { op_types, attributes }| {
            op_types.split_whitespace().map(move |op_type| Self { op_type, attributes })
        })
    }

    /// Returns the names of the accepted attributes.
    pub fn iter_attributes(self) -> impl Iterator<Item = &'static str> {
        self.attributes.split_whitespace()
    }
}
