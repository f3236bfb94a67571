"""operator_graphs.py DIR: saves graphs that use each operator that the built-in engine accepts.

Prints the input rows and, for each graph, ONNX Runtime's outputs and the engines that must refuse
it. Fails if the schema of a tested operator has an attribute that no graph sets.
"""

import itertools
import json
import sys
from pathlib import Path

import numpy as np
import onnx
from graph_builder import (
    FEATURE_COUNT,
    OUTPUT_COUNT,
    GraphBuilder,
    Variable,
    generate_weights,
    input_rows,
    rng,
    run_model,
)
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

OLDEST_OPSET = 7
NEWEST_OPSET = 24
FLOATS = Variable(scale=3)
POSITIVE_FLOATS = Variable(offset=1.5)
INTEGERS = Variable(scale=9, element_type=TensorProto.INT64)
BOOLEANS = Variable(element_type=TensorProto.BOOL)
SIGNAL = Variable((1, 4, 9))
IMAGE = Variable((1, 4, 6, 7))
MATRIX = Variable((3, 4))

output_directory = Path(sys.argv[1])
graphs = []


def save_graph(model, nodes, refusals=None, batch_size=1):
    """`nodes` are under test. `refusals` has the expected error texts for each refusing engine."""
    file = f"graph{len(graphs)}.onnx"
    onnx.save(model, output_directory / file)
    refusals = refusals or {}
    description = "; ".join(helper.printable_node(node)[:200] for node in nodes)
    has_outputs = len(refusals) < 2
    graphs.append(
        {
            "file": file,
            "description": f"{file}, opset {model.opset_import[0].version}: {description}",
            "features": [node.op_type for node in nodes]
            + [f"{node.op_type}.{item.name}" for node in nodes for item in node.attribute],
            "expected": run_model(model, batch_size).tolist()
            if has_outputs
            else [[0] * OUTPUT_COUNT],
            "refusals": refusals,
        }
    )


def save_values(builder, values, refusals=None):
    model = builder.build_projected_model(builder.add_summary(values))
    save_graph(model, builder.tested_nodes, refusals)


def iter_combinations(choices):
    for values in itertools.product(*choices.values()):
        yield dict(zip(choices, values, strict=True))


def add_cases(op_types, *operands, opset=17, output_count=1, refused_for=None, **choices):
    """Saves a graph for each of `op_types` and each combination of the attributes' `choices`.

    A choice of None omits the attribute. The built-in engine's error must contain `refused_for`.
    """
    for op_type, attributes in itertools.product(op_types.split(), iter_combinations(choices)):
        builder = GraphBuilder(opset)
        outputs = builder.add_tested_node(
            op_type, *operands, output_count=output_count, **attributes
        )
        outputs = [outputs] if output_count == 1 else outputs
        refusals = refused_for and {"rten": [outputs[-1], refused_for, "--engine ort"]}
        # The first output of a classifier is its label.
        save_values(builder, outputs[1:] if op_type == "LinearClassifier" else outputs, refusals)


def add_elementwise_cases():
    add_cases(
        "Abs Asinh Atan Ceil Cos Cosh Erf Exp Floor HardSwish Identity Neg Relu Round Sigmoid "
        "Sign Sin Sinh Size Softplus Softsign Tanh",
        FLOATS,
    )
    add_cases("Sigmoid Softplus Tanh Elu Softmax LogSoftmax", Variable(scale=200))
    add_cases("Acos Asin Atanh Tan", Variable())
    add_cases("Acosh Log Reciprocal Sqrt", Variable(offset=2))
    add_cases("Round", [-2.5, -1.5, -0.5, 0.5, 1.5, 2.5])
    add_cases("Abs Neg Sign", INTEGERS)
    add_cases("NonZero", [[0, 2], [-1, 0]])
    comparisons = "Equal Greater GreaterOrEqual Less LessOrEqual"
    for shape in [(2, 3, 4), (3, 1), ()]:
        add_cases(f"Add Sub Mul Div PRelu {comparisons}", FLOATS, Variable(shape, offset=1.5))
        add_cases("Pow", POSITIVE_FLOATS, Variable(shape))
        add_cases("Max Mean Min Sum", FLOATS, Variable(shape), FLOATS)
    add_cases(f"Add Sub Mul Div Max Min {comparisons}", INTEGERS, [2, -3, 4, -1])
    for exponent in (2.0, 3.0):
        add_cases("Pow", FLOATS, exponent)
    add_cases("Pow", FLOATS, 2)
    add_cases("Mod", INTEGERS, [2, -3, 4, -5], fmod=[None, 0, 1])
    add_cases("Mod", FLOATS, [0.7, -0.7, 2.0, -2.0], fmod=[1])
    add_cases("And Or Xor", BOOLEANS, BOOLEANS)
    add_cases("Not", BOOLEANS)
    add_cases("Where", BOOLEANS, FLOATS, Variable((4,)))
    non_finite = [1.0, np.inf, -np.inf, np.nan]
    add_cases("IsNaN", non_finite)
    add_cases("IsInf", non_finite, detect_negative=[None, 1], detect_positive=[None, 1])
    for name in ("detect_negative", "detect_positive"):
        add_cases("IsInf", non_finite, refused_for=name, **{name: [0]})
    add_cases("Elu LeakyRelu", FLOATS, alpha=[None, 0.3, 2.0, -0.5])
    add_cases("Swish", FLOATS, opset=24, alpha=[None, 0.3])
    add_cases("HardSigmoid", FLOATS, alpha=[None, 0.4], beta=[None, 0.1])
    add_cases("Gelu", FLOATS, opset=20, approximate=[None, "none", "tanh"])
    add_cases("Clip", FLOATS, opset=9, min=[None, -0.5], max=[None, 1.0])
    for limits in [(), (-0.5,), ("", 1.0), (-0.5, 1.0), (1.0, -1.0)]:
        add_cases("Clip", FLOATS, *limits)
    add_cases("Selu", FLOATS, refused_for="operator", alpha=[1.5], gamma=[1.1])


def add_cast_cases():
    types = ["FLOAT", "DOUBLE", "INT8", "INT32", "INT64", "BOOL"]
    for operand in (FLOATS, INTEGERS, BOOLEANS):
        add_cases("Cast", operand, to=[getattr(TensorProto, name) for name in types])
    add_cases("Cast", POSITIVE_FLOATS, to=[TensorProto.UINT8])
    add_cases("Cast", FLOATS, opset=24, to=[TensorProto.INT32], saturate=[1], round_mode=["up"])
    for target in (FLOATS, INTEGERS):
        add_cases("CastLike", FLOATS, target, opset=24, saturate=[1], round_mode=["up"])
    for target in (BOOLEANS, True):
        add_cases("CastLike", FLOATS, target)


def add_quantization_cases():
    scales = [0.03, 0.05, 0.04]
    for dtype in (np.uint8, np.int8):
        zeros = np.array([100, 3, 20], dtype)
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        integers = Variable((3, 3, 3), 50, 60, element_type)
        for op_type, operand in [
            ("QuantizeLinear", Variable((3, 3, 3), 4)),
            ("DequantizeLinear", integers),
        ]:
            add_cases(op_type, operand, 0.03, zeros[0])
            add_cases(op_type, operand, scales, zeros, axis=[None, 0, 1, -1])
        add_cases("QuantizeLinear", FLOATS, 0.03, opset=21, output_dtype=[element_type])
        add_cases("DequantizeLinear", integers, 0.03)
    parameters = (0.03, np.uint8(100))
    defaults = {"opset": 23, "block_size": [0], "output_dtype": [0]}
    add_cases("QuantizeLinear", FLOATS, *parameters, precision=[0], saturate=[1], **defaults)
    add_cases(
        "DequantizeLinear", Variable((4,), 50, 60, TensorProto.UINT8), *parameters, **defaults
    )
    add_cases("QuantizeLinear", FLOATS, 0.03)
    add_cases("DynamicQuantizeLinear", FLOATS, output_count=3)
    activations = Variable((1, 4, 6, 7), 5, 6, TensorProto.UINT8)
    for zeros in [(), (np.uint8(5), np.int8(1))]:
        add_cases("MatMulInteger", activations, rng.integers(-3, 4, (7, 2), np.int8), *zeros)
        weights = rng.integers(-3, 4, (2, 2, 2, 2), np.int8)
        for choices in [
            {"auto_pad": ["SAME_UPPER", "SAME_LOWER"], "kernel_shape": [None, [2, 2]]},
            {"pads": [[1, 0, 0, 1]], "strides": [[2, 1]], "dilations": [[1, 2]]},
        ]:
            add_cases("ConvInteger", activations, weights, *zeros, group=[2], **choices)


def add_shape_cases():
    add_cases("Concat", FLOATS, FLOATS, axis=[0, 1, -1])
    add_cases("Flatten", FLOATS, axis=[None, 0, 2, 3, -1])
    add_cases("Reshape", FLOATS, [0, -1], allowzero=[None, 0])
    add_cases("Reshape", FLOATS, [4, -1], allowzero=[1])
    add_cases("Shape", FLOATS, start=[None, 1, -1], end=[None, -1, 9])
    add_cases("Transpose", FLOATS, perm=[None, [1, 0, 2], [2, 0, 1]])
    add_cases("Expand", Variable((3, 1)), [2, 1, 4])
    add_cases("Tile", FLOATS, [2, 1, 3])
    add_cases("Squeeze", Variable((1, 3, 1)), opset=11, axes=[None, [0], [-1]])
    add_cases("Squeeze", Variable((1, 3, 1)), [-1])
    add_cases("Unsqueeze", FLOATS, opset=11, axes=[[0], [-1, 1]])
    add_cases("Unsqueeze", FLOATS, [4, 0])
    add_cases("DepthToSpace", Variable((1, 8, 2, 3)), blocksize=[2], mode=[None, "DCR", "CRD"])
    add_cases("Slice", FLOATS, opset=9, starts=[[1, -2]], ends=[[99, 3]], axes=[[0, 1], [2, 1]])
    add_cases("Slice", FLOATS, opset=9, starts=[[1, -2, 0]], ends=[[99, 3, -1]])
    add_cases("Slice", FLOATS, [0, -1], [2**63 - 1, -(2**63)], [1, -1], [2, -1])
    add_cases("Slice", FLOATS, [9], [0], [2], [-2])
    add_cases("Split", FLOATS, opset=11, output_count=2, axis=[2, -1], split=[None, [1, 3]])
    add_cases("Split", FLOATS, [1, 1], output_count=2)
    add_cases("Split", SIGNAL, opset=18, output_count=2, axis=[1, 2], num_outputs=[2])
    modes = [None, "constant", "reflect", "edge"]
    pads = [0, 0, 1, 2, 0, 0, 2, 1]
    add_cases("Pad", IMAGE, opset=10, pads=[pads], mode=modes, value=[None, 0.7])
    add_cases("Pad", IMAGE, pads, 0.7, opset=19, mode=[*modes, "wrap"])
    add_cases("Pad", IMAGE, [0, 0, -1, 2, 0, 0, 2, -1])
    add_cases("Pad", IMAGE, [1, 2], "", [-1], opset=18, refused_for="axes")
    add_cases("Trilu", FLOATS, upper=[None, 0, 1])
    add_cases("Trilu", FLOATS, -1, upper=[0, 1])
    add_cases("EyeLike", MATRIX, dtype=[None, TensorProto.INT64], k=[None, 1, -1])
    tensors = [numpy_helper.from_array(np.array([2], dtype)) for dtype in (np.float32, np.int64)]
    add_cases("ConstantOfShape", [2, 3], value=[None, *tensors])
    add_cases("Constant", value=tensors)
    for name, value in {"float": 1.5, "floats": [1.5, 2.5], "int": 3, "ints": [3, 4]}.items():
        add_cases("Constant", **{f"value_{name}": [value]})
    sparse = helper.make_sparse_tensor(tensors[0], numpy_helper.from_array(np.array([1])), [3])
    for name, value in {
        "sparse_value": sparse,
        "value_string": "1",
        "value_strings": ["1"],
    }.items():
        add_cases("Constant", refused_for=name, **{name: [value]})
    add_cases("Range", 7, -2, -3)
    add_cases("Range", 0.0, 1.0, 0.1)


def add_indexing_cases():
    indices = [[1, -1], [0, -2]]
    add_cases("Gather", FLOATS, indices, axis=[None, 1, -1])
    add_cases("Gather", FLOATS, -1, axis=[1])
    add_cases("GatherElements", MATRIX, indices, axis=[None, 1, -1])
    add_cases("GatherND", FLOATS, indices, batch_dims=[None, 0, 1])
    add_cases("OneHot", indices, 3, [0.5, 2.0], axis=[None, 0, 1])
    updates = Variable((2, 2))
    reductions = [None, "none", "add", "mul", "min", "max"]
    add_cases("Scatter", MATRIX, [[1, 2], [0, 1]], updates, opset=9, axis=[None, 1])
    add_cases(
        "ScatterElements", MATRIX, indices, updates, opset=18, axis=[None, 1], reduction=reductions
    )
    add_cases("ScatterND", FLOATS, indices, Variable((2, 4)), opset=18, reduction=reductions)
    add_cases("ReverseSequence", FLOATS, [1, 2, 2])
    add_cases("ReverseSequence", FLOATS, [3, 2], batch_axis=[0], time_axis=[1])
    # Integers have ties.
    for operand in (FLOATS, Variable(scale=2, element_type=TensorProto.INT64)):
        add_cases(
            "ArgMax ArgMin", operand, axis=[None, -1], keepdims=[None, 0], select_last_index=[0]
        )
        add_cases("TopK", operand, [2], output_count=2, axis=[None, 1], largest=[0, 1], sorted=[1])
    add_cases("ArgMax ArgMin", FLOATS, select_last_index=[1], refused_for="select_last_index")
    add_cases("TopK", FLOATS, opset=9, output_count=2, k=[2], axis=[None, 0])
    # ONNX does not define the order of unsorted results.
    add_cases("TopK", FLOATS, [1], output_count=2, sorted=[0])


def add_reduction_cases():
    op_types = (
        "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
        "ReduceSum ReduceSumSquare"
    )
    operand = Variable(scale=0.5, offset=1)
    add_cases(op_types, operand, opset=11, axes=[None, [1], [-1, 0]], keepdims=[None, 0])
    add_cases(op_types, operand, [1], opset=18, keepdims=[1], noop_with_empty_axes=[1])
    add_cases(op_types, operand, opset=18, noop_with_empty_axes=[0])
    for axes in [(), (np.zeros(0, np.int64),)]:
        name = "noop_with_empty_axes"
        add_cases("ReduceSum ReduceMean", operand, *axes, opset=18, refused_for=name, **{name: [1]})
    add_cases("CumSum", FLOATS, -2, exclusive=[None, 1], reverse=[None, 1])
    for opset in (9, 11, 13):
        add_cases("Softmax LogSoftmax", FLOATS, opset=opset, axis=[None, 0, 1, 2, -1])


def add_normalization_cases():
    statistics = [*generate_weights(3, 4), [0.5, 1.0, 2.0, 0.1]]
    epsilons = [None, 0.1]
    for operand in (MATRIX, SIGNAL, IMAGE):
        add_cases("BatchNormalization", operand, *statistics, epsilon=epsilons, training_mode=[0])
    add_cases("BatchNormalization", IMAGE, *statistics, opset=7, spatial=[1], momentum=[0.5])
    for operand in (SIGNAL, IMAGE):
        add_cases("InstanceNormalization", operand, *statistics[:2], epsilon=epsilons)
    for axis, shape in [(None, (4,)), (1, (3, 4)), (-2, (3, 4))]:
        scale, bias = generate_weights(2, *shape)
        choices = {"axis": [axis], "epsilon": epsilons, "stash_type": [1]}
        add_cases("LayerNormalization", FLOATS, scale, bias, **choices)
        add_cases("LayerNormalization RMSNormalization", FLOATS, scale, opset=23, **choices)
    add_cases("LpNormalization", FLOATS, axis=[None, 1], p=[None, 1, 2])


def add_matrix_cases():
    square = Variable((3, 3))
    for weights in (generate_weights(3, 3), square):
        add_cases(
            "Gemm",
            square,
            weights,
            generate_weights(3),
            alpha=[None, 0.5],
            beta=[None, 2.0],
            transA=[None, 1],
            transB=[None, 1],
        )
    for bias in [(), (0.5,), (generate_weights(3, 1),)]:
        add_cases("Gemm", square, square, *bias)
    for shape in [(4,), (4, 5), (2, 4, 5), (3, 1, 4, 5)]:
        add_cases("MatMul", FLOATS, generate_weights(*shape))
    vector = Variable((4,))
    for operands in [(MATRIX, vector), (vector, vector), (vector, generate_weights(4, 5))]:
        add_cases("MatMul", *operands)
    add_cases("MatMul", FLOATS, vector, refused_for="rank 1")
    add_cases("Einsum", FLOATS, MATRIX, equation=["bij,kj->bik", "...j,kj->...k", "bij,ij"])
    add_cases("Einsum", square, equation=["ii->i", "ji", "ij->"])
    heads = [Variable((1, 2, 3, 4))] * 3
    add_cases(
        "Attention", *heads, opset=23, is_causal=[None, 1], scale=[None, 0.9], softcap=[None, 0.5]
    )
    add_cases("Attention", *heads, generate_weights(3, 3), opset=23)
    add_cases("Attention", FLOATS, FLOATS, FLOATS, opset=23, q_num_heads=[2], kv_num_heads=[2])
    for name, value in {"qk_matmul_output_mode": 1, "softmax_precision": 1}.items():
        add_cases("Attention", *heads, opset=23, refused_for=name, **{name: [value]})
    for size in (0, 2):
        add_cases(
            "RotaryEmbedding",
            Variable((1, 3, 8)),
            *generate_weights(2, 1, 3, (size or 4) // 2),
            opset=23,
            interleaved=[None, 1],
            num_heads=[2],
            rotary_embedding_dim=[size],
        )


def add_window_cases():
    auto_pads = ["VALID", "SAME_UPPER", "SAME_LOWER"]
    for operand, kernel, strides, pads in [
        (SIGNAL, [4], [3], [2, 1]),
        (SIGNAL, [1], [2], [0, 0]),
        (IMAGE, [3, 2], [2, 2], [1, 0, 2, 1]),
    ]:
        ones, twos = [1] * len(kernel), [2] * len(kernel)
        window = {"kernel_shape": [kernel], "strides": [None, strides]}
        weights = (generate_weights(4, 4, *kernel), generate_weights(4))
        add_cases("Conv", operand, *weights, auto_pad=auto_pads, **window)
        add_cases("Conv", operand, *weights, pads=[None, pads], dilations=[None, twos])
        add_cases("ConvTranspose", operand, *weights, pads=[pads], dilations=[None, twos], **window)
        if kernel > strides:
            add_cases("ConvTranspose", operand, *weights, auto_pad=auto_pads[:2], **window)
        add_cases("ConvTranspose", operand, *weights, strides=[twos], output_padding=[ones])
        for group in (2, 4):
            grouped = generate_weights(4, 4 // group, *kernel)
            add_cases("Conv ConvTranspose", operand, grouped, group=[group], pads=[pads], **window)
        for padding in ({"auto_pad": auto_pads}, {"pads": [pads], "ceil_mode": [None, 1]}):
            add_cases("MaxPool", operand, **padding, **window)
            add_cases("AveragePool", operand, count_include_pad=[None, 1], **padding, **window)
    pointwise = generate_weights(4, 4, 1)
    add_cases("Conv", SIGNAL, pointwise, pads=[[1, 2]], auto_pad=["NOTSET"])
    for stride, refused_for in [(3, None), (4, "auto_pad")]:
        options = {"auto_pad": auto_pads[1:], "strides": [[stride]], "refused_for": refused_for}
        add_cases("Conv", Variable((1, 4, 12)), pointwise, **options)
    for name, value in {"auto_pad": "SAME_LOWER", "output_shape": [9]}.items():
        add_cases("ConvTranspose", SIGNAL, pointwise, refused_for=name, **{name: [value]})
    pooling = {"kernel_shape": [[2]], "opset": 19}
    add_cases("MaxPool AveragePool", SIGNAL, dilations=[[1]], **pooling)
    add_cases("MaxPool AveragePool", SIGNAL, dilations=[[2]], refused_for="dilations", **pooling)
    add_cases(
        "MaxPool AveragePool", SIGNAL, auto_pad=auto_pads, ceil_mode=[1], strides=[[2]], **pooling
    )
    add_cases("MaxPool", SIGNAL, storage_order=[0], **pooling)
    for operand in (SIGNAL, IMAGE):
        add_cases("GlobalAveragePool GlobalMaxPool", operand)


def add_resize_cases():
    transformations = [None, "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]
    roundings = [None, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
    for operands in [
        (IMAGE, "", [1.0, 1.0, 2.0, 0.5]),
        (IMAGE, "", [1.0, 1.0, 1.5, 1.25]),
        (IMAGE, "", "", [1, 4, 1, 10]),
        (SIGNAL, "", "", [1, 4, 18]),
    ]:
        for choices in ({"mode": ["linear"]}, {"mode": ["nearest"], "nearest_mode": roundings}):
            add_cases(
                "Resize", *operands, coordinate_transformation_mode=transformations, **choices
            )
    inexact = (IMAGE, "", [1.0, 1.0, 1.7, 1.3])
    add_cases("Resize", *inexact, mode=["nearest", "linear"], nearest_mode=roundings[:-1])
    add_cases("Resize", *inexact, nearest_mode=roundings[-1:], refused_for="nearest_mode")
    scales = [1.0, 1.0, 2.0, 3.0]
    defaults = {
        "antialias": [0],
        "cubic_coeff_a": [-0.75],
        "exclude_outside": [0],
        "extrapolation_value": [0.0],
        "keep_aspect_ratio_policy": ["stretch"],
    }
    add_cases("Resize", IMAGE, "", scales, opset=18, **defaults)
    for name, value in {"mode": "cubic", "axes": [0, 1, 2, 3]}.items():
        add_cases("Resize", IMAGE, "", scales, opset=18, refused_for=name, **{name: [value]})
    modes = [None, "nearest", "linear"]
    add_cases("Upsample", IMAGE, opset=7, scales=[scales, [1.0, 1.0, 1.7, 1.3]], mode=modes)
    add_cases("Upsample", IMAGE, scales, opset=9, mode=modes)
    add_cases(
        "GridSample",
        IMAGE,
        Variable((1, 3, 3, 2), 1.3),
        align_corners=[None, 1],
        mode=[None, "bilinear"],
        padding_mode=["zeros"],
    )


def add_recurrent_cases():
    for op_type, gate_count, activations, defaults in [
        ("GRU", 3, ["Sigmoid", "Tanh"], {"linear_before_reset": [1]}),
        ("LSTM", 4, ["Sigmoid", "Tanh", "Tanh"], {"input_forget": [0]}),
    ]:
        state_count = gate_count - 2
        options = {"hidden_size": [2], "output_count": 1 + state_count, **defaults}
        for direction, count in [("bidirectional", 2), ("reverse", 1), ("forward", 1)]:
            weights = [generate_weights(count, 2 * gate_count, size) for size in (4, 2)]
            operands = [FLOATS, *weights, generate_weights(count, 4 * gate_count)]
            states = generate_weights(state_count, count, 3, 2)
            choices = {"direction": [direction], "activations": [None, activations * count]}
            add_cases(op_type, *operands[:3], layout=[0], **choices, **options)
            add_cases(op_type, *operands, "", *states, **choices, **options)
        for lengths, refused_for in [([2, 2, 2], None), ([1, 2, 1], "sequence_lens")]:
            lengths = np.array(lengths, np.int32)
            add_cases(op_type, *operands, lengths, refused_for=refused_for, **options)
        for name, value in {
            "activations": ["Relu"] * len(activations),
            "activation_alpha": [0.5],
            "activation_beta": [0.5],
            "clip": 0.3,
        }.items():
            add_cases(op_type, *operands, refused_for=name, **{name: [value]}, **options)
        if op_type == "GRU":
            add_cases(op_type, *operands, hidden_size=[2], refused_for="linear_before_reset")
        else:
            add_cases(
                op_type,
                *operands,
                "",
                *states,
                generate_weights(1, 6),
                refused_for="inputs",
                **options,
            )


def add_sequence_cases():
    for axis, keepdims, new_axis in [(None, None, None), (1, 0, 1), (-1, 1, 0)]:
        builder = GraphBuilder(17)
        add = builder.add_tested_node
        parts = add("SplitToSequence", FLOATS, axis=axis, keepdims=keepdims)
        last = add("SequenceAt", parts, -1)
        sequences = [
            add("SequenceErase", add("SequenceInsert", parts, last, 0), 1),
            add("SequenceInsert", add("SequenceEmpty", dtype=TensorProto.FLOAT), last),
            add("SequenceConstruct", FLOATS, FLOATS),
        ]
        joined = [add("ConcatFromSequence", item, axis=1, new_axis=new_axis) for item in sequences]
        save_values(builder, [*joined, add("SequenceLength", parts)])


def build_subgraph(nodes, inputs=()):
    def describe(name):
        types = {"index": TensorProto.INT64, "condition": TensorProto.BOOL}
        element_type = types.get(name.removesuffix("_out"), TensorProto.FLOAT)
        return helper.make_tensor_value_info(name, element_type, [] if name in types else None)

    outputs = [describe(node.output[0]) for node in nodes]
    return helper.make_graph(nodes, "subgraph", [describe(name) for name in inputs], outputs)


def add_control_flow_cases():
    """Subgraphs must be converted and checked like the main graph."""
    for op_type, attributes, refusals in [
        ("Softmax", {}, None),
        ("MaxPool", {"kernel_shape": [2], "auto_pad": "SAME_LOWER"}, {"rten": ["auto_pad"]}),
    ]:
        builder = GraphBuilder(11)
        value = builder.add_operand(FLOATS)
        output = builder.add_tested_node(
            "If",
            Variable((), element_type=TensorProto.BOOL),
            then_branch=build_subgraph([helper.make_node(op_type, [value], ["a"], **attributes)]),
            else_branch=build_subgraph([helper.make_node("Neg", [value], ["b"])]),
        )
        save_values(builder, [output], refusals)
    nodes = [
        helper.make_node("Identity", ["condition"], ["condition_out"]),
        helper.make_node("Softmax", ["carried"], ["carried_out"]),
        helper.make_node("Neg", ["carried"], ["scanned"]),
    ]
    body = build_subgraph(nodes, ["index", "condition", "carried"])
    add_cases("Loop", 3, True, FLOATS, opset=11, output_count=2, body=[body])


def add_ml_cases():
    add_cases("Scaler", MATRIX, offset=[[0.1, 0.2, 0.3, 0.4]], scale=[[2.0, 3.0, 4.0, 5.0]])
    add_cases("Scaler", MATRIX, offset=[[0.1]], scale=[[2.0]])
    for opset, operand in itertools.product((9, 18), (MATRIX, Variable((3, 4), scale=0))):
        add_cases("Normalizer", operand, opset=opset, norm=["L1"])
    add_cases("Normalizer", MATRIX, norm=["L2", "MAX"], refused_for="norm")
    for count in (1, 2, 3):
        weights = {
            "coefficients": [generate_weights(4 * count).tolist()],
            "intercepts": [generate_weights(count).tolist()],
        }
        transforms = [None, "NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"]
        accepted_count = 2 if count == 1 else 4
        labels = list(range(max(count, 2)))
        for refused_for, values in [
            (None, transforms[:accepted_count]),
            ("post_transform", transforms[accepted_count:]),
        ]:
            options = {"post_transform": values, **weights}
            add_cases(
                "LinearRegressor", MATRIX, targets=[count], refused_for=refused_for, **options
            )
            options |= {
                "output_count": 2,
                "refused_for": refused_for if count > 1 else "intercepts",
            }
            add_cases("LinearClassifier", MATRIX, classlabels_ints=[labels], **options)
            names = [str(label) for label in labels]
            add_cases(
                "LinearClassifier", MATRIX, classlabels_strings=[names], multi_class=[1], **options
            )


def add_network_cases():
    """Chains for the native backend, and for the rewrite where that backend does not apply."""
    paddings = [{"pads": [1, 2]}, {"auto_pad": "SAME_LOWER"}, {"auto_pad": "SAME_UPPER"}]
    convolutions = [{"strides": [stride], **item} for stride in (1, 2) for item in paddings]
    poolings = [{}, {"pads": [1, 1]}, {"ceil_mode": 1}, {"auto_pad": "SAME_LOWER"}]
    activations = [("Relu", {}), ("Elu", {}), ("Elu", {"alpha": 0.4}), ("Sigmoid", {})]
    activation_cycle = itertools.cycle([*activations, ("Tanh", {})])
    for width, convolution, pooling in itertools.product(
        (3, 4), [*convolutions, {"dilations": [2]}, {"group": 2}], poolings
    ):
        builder = GraphBuilder(17, ("batch", 1, FEATURE_COUNT))
        add = builder.add_tested_node
        activation, attributes = next(activation_cycle)
        value = add("Conv", "x", generate_weights(16, 1, 3), generate_weights(16))
        weights = generate_weights(16, 16 // convolution.get("group", 1), width, scale=0.2)
        value = add(activation, add("Conv", value, weights, **convolution), **attributes)
        value = add("MaxPool", value, kernel_shape=[3], strides=[2], **pooling)
        save_graph(builder.build_projected_model(add("Flatten", value)), builder.tested_nodes)


def add_batch_cases():
    """Graphs that declare a dynamic batch size, and are correct only at `batch_size`."""
    for batch_size in (1, 2, 4, 7, 128):
        builder = GraphBuilder(17, ("batch", FEATURE_COUNT))
        add = builder.add_tested_node
        value = add("Reshape", "x", [batch_size, 1, FEATURE_COUNT])
        value = add("AveragePool", value, kernel_shape=[3], strides=[2], auto_pad="SAME_LOWER")
        model = builder.build_projected_model(add("Reshape", value, [batch_size, -1]), batch_size)
        save_graph(model, builder.tested_nodes, batch_size=batch_size)
    # Without its batch axis, the input of `Gemm` is invalid.
    builder = GraphBuilder(17, ("batch", 1, FEATURE_COUNT))
    model = builder.build_projected_model(builder.add_tested_node("Squeeze", "x"), 2)
    save_graph(model, builder.tested_nodes, batch_size=2)
    # A mean over all axes runs at any batch size, and mixes the rows.
    for batch_size, refusals in [
        ("batch", None),
        (8, dict.fromkeys(["rten", "ort"], ["other rows in its batch"])),
    ]:
        builder = GraphBuilder(17, (batch_size, FEATURE_COUNT))
        value = builder.add_node("Sub", "x", builder.add_tested_node("ReduceMean", "x"))
        model = builder.build_projected_model(value, 8 if refusals else 1)
        save_graph(model, builder.tested_nodes, refusals)


def add_svm_cases():
    """An export is refused if it ranks the predicted class last, or scores pairs of classes."""
    samples = generate_weights(60, FEATURE_COUNT)

    def export(classifier, class_count, **options):
        classifier.fit(samples, np.arange(60) % class_count)
        return to_onnx(classifier, samples[:1], target_opset=17, options=options or None)

    for model in [
        export(SVC(), 2),
        export(SVC(kernel="linear"), 2, zipmap=False),
        export(SVC(decision_function_shape="ovo"), 3),
        export(OneVsRestClassifier(SVC()), 2),
        export(OneVsRestClassifier(SVC()), 3),
        export(SVC(probability=True, random_state=0), 2, raw_scores=True),
    ]:
        save_graph(model, [], dict.fromkeys(["rten", "ort"], ["probability=True"]))
    for model in [export(SVC(), 2, zipmap=False, raw_scores=True), export(SVC(), 3, zipmap=False)]:
        save_graph(model, [], {"rten": ["SVMClassifier", "--engine ort"]})


def check_schema_coverage():
    features = {feature for graph in graphs for feature in graph["features"]}
    missing = set()
    for op_type, opset in itertools.product(features, range(OLDEST_OPSET, NEWEST_OPSET + 1)):
        for domain in ("", "ai.onnx.ml"):
            if onnx.defs.has(op_type, opset, domain):
                attributes = onnx.defs.get_schema(op_type, opset, domain).attributes
                missing |= {f"{op_type}.{name}" for name in attributes} - features
    assert not missing, f"no graph sets {sorted(missing)}"


add_elementwise_cases()
add_cast_cases()
add_quantization_cases()
add_shape_cases()
add_indexing_cases()
add_reduction_cases()
add_normalization_cases()
add_matrix_cases()
add_window_cases()
add_resize_cases()
add_recurrent_cases()
add_sequence_cases()
add_control_flow_cases()
add_ml_cases()
add_network_cases()
add_batch_cases()
add_svm_cases()
check_schema_coverage()
print(json.dumps({"inputs": input_rows.tolist(), "graphs": graphs}))
