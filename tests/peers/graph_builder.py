"""Builds ONNX graphs around operators under test, and runs them on unmodified ONNX Runtime.

Every graph takes rows of FEATURE_COUNT values, and gives OUTPUT_COUNT values for each row.
"""

import math
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

FEATURE_COUNT = 24
OUTPUT_COUNT = 4
ML_DOMAIN = "ai.onnx.ml"

rng = np.random.default_rng(0)
input_rows = rng.uniform(-1, 1, (5, FEATURE_COUNT)).astype(np.float32)
onnxruntime.set_default_logger_severity(4)


@dataclass
class Variable:
    """An operand that is computed from the input row, so that no engine can fold it."""

    shape: tuple = (2, 3, 4)
    scale: float = 1
    offset: float = 0
    element_type: int = TensorProto.FLOAT


def generate_weights(*shape, scale=0.5):
    return np.asarray(rng.normal(scale=scale, size=shape), np.float32)


def create_session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # The optimizer replaces quantized nodes with approximations, and takes most of the time.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run_model(model, batch_size, rows=input_rows):
    """Returns the outputs for each of `rows`, in a batch of `batch_size` copies of it."""
    session = create_session(model)
    [port] = session.get_inputs()
    shape = [batch_size, *port.shape[1:]]
    feeds = ({port.name: np.tile(row, batch_size).reshape(shape)} for row in rows)
    return np.array([session.run(None, feed)[-1].reshape(batch_size, -1)[0] for feed in feeds])


class GraphBuilder:
    """A graph with the input `x`."""

    def __init__(self, opset, input_shape=(1, FEATURE_COUNT)):
        self.opset = opset
        self.input_shape = input_shape
        self.nodes = []
        self.constants = []
        self.tested_nodes = []

    def add_operand(self, operand):
        """Returns the name of `operand`: a name, a Variable or constant values."""
        if isinstance(operand, str):
            return operand
        if isinstance(operand, Variable):
            indices = np.resize(rng.permutation(FEATURE_COUNT), operand.shape)
            value = self.add_node("Gather", self.add_node("Reshape", "x", [-1]), indices)
            factors = rng.uniform(0.8, 1, operand.shape) * operand.scale
            value = self.add_node("Mul", value, np.asarray(factors, np.float32))
            value = self.add_node("Add", value, float(operand.offset))
            if operand.element_type == TensorProto.BOOL:
                return self.add_node("Greater", value, 0.0)
            return self.add_node("Cast", value, to=operand.element_type)
        values = np.asarray(operand)
        values = values.astype(np.float32) if values.dtype == np.float64 else values
        self.constants.append(numpy_helper.from_array(values, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def add_node(self, op_type, *operands, output_count=1, **attributes):
        """Returns the name of the output, or a list of names. Omits attributes that are None."""
        inputs = [self.add_operand(operand) for operand in operands]
        outputs = [f"value{len(self.nodes)}_{index}" for index in range(output_count)]
        domain = ML_DOMAIN if onnx.defs.has(op_type, ML_DOMAIN) else ""
        self.nodes.append(helper.make_node(op_type, inputs, outputs, domain=domain, **attributes))
        return outputs[0] if output_count == 1 else outputs

    def add_tested_node(self, op_type, *operands, **attributes):
        """As `add_node`, and counts the node towards the coverage."""
        outputs = self.add_node(op_type, *operands, **attributes)
        self.tested_nodes.append(self.nodes[-1])
        return outputs

    def add_summary(self, values):
        """Returns one row with the elements and the shape of each of `values`."""
        parts = []
        for value in values:
            for part in (value, self.add_node("Shape", value)):
                floats = self.add_node("Cast", part, to=TensorProto.FLOAT)
                parts.append(self.add_node("Reshape", floats, [1, -1]))
        return self.add_node("Concat", *parts, axis=1)

    def build_model(self, output):
        graph = helper.make_graph(
            self.nodes,
            "graph",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, self.input_shape)],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
            self.constants,
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(ML_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def build_projected_model(self, rows, batch_size=1):
        """Returns a model that gives OUTPUT_COUNT random projections of each of `rows`."""
        width = run_model(self.build_model(rows), batch_size, input_rows[:1]).shape[1]
        weights = generate_weights(width, OUTPUT_COUNT, scale=1 / math.sqrt(width))
        return self.build_model(
            self.add_node("Gemm", rows, weights, generate_weights(OUTPUT_COUNT))
        )
