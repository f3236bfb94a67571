"""export_networks.py DIR: saves small 1D networks of 37 bands, in typical exported graph forms.

Prints test inputs, and ONNX Runtime's outputs for each unmodified model.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

BAND_COUNT = 37
rng = np.random.default_rng(0)
inputs = rng.normal(size=(45, BAND_COUNT)).astype(np.float32)
expected = {}


class NetworkBuilder:
    def __init__(self, batch="n"):
        self.nodes, self.weights, self.last_output, self.batch = [], [], "x", batch
        self.channels, self.length = 1, BAND_COUNT

    def add_constant(self, values):
        self.weights.append(numpy_helper.from_array(np.array(values), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def add_random_weights(self, *shape, fan_in=1):
        return self.add_constant((rng.normal(size=shape) / fan_in**0.5).astype(np.float32))

    def op(self, op_type, *extra_inputs, **attributes):
        name = f"y{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(op_type, [self.last_output, *extra_inputs], [name], **attributes)
        )
        self.last_output = name
        return self

    def unsqueeze(self):
        return self.op("Unsqueeze", self.add_constant([1]))

    def conv(self, filters, width=3, pads=(1, 1), stride=1, dilation=1, bias=True):
        weights = [
            self.add_random_weights(filters, self.channels, width, fan_in=self.channels * width)
        ]
        weights += [self.add_random_weights(filters)] * bias
        self.length = (self.length + sum(pads) - dilation * (width - 1) - 1) // stride + 1
        self.channels = filters
        return self.op("Conv", *weights, pads=pads, strides=[stride], dilations=[dilation])

    def pool(self, width, stride, op_type="MaxPool"):
        self.length = (self.length - width) // stride + 1
        return self.op(op_type, kernel_shape=[width], strides=[stride])

    def view(self):
        """Adds the nodes that PyTorch exports for x.view(x.size(0), -1)."""
        values = self.last_output
        self.op("Shape").op("Gather", self.add_constant([0])).op(
            "Concat", self.add_constant([-1]), axis=0
        )
        shape, self.last_output = self.last_output, values
        return self.op("Reshape", shape)

    def dense(self, units, transpose_weights=True, **attributes):
        size = self.channels * self.length
        shape = (units, size) if transpose_weights else (size, units)
        self.channels, self.length = 1, units
        weights = self.add_random_weights(*shape, fan_in=size), self.add_random_weights(units)
        return self.op("Gemm", *weights, transB=int(transpose_weights), **attributes)

    def save(self, name):
        value_infos = [
            [helper.make_tensor_value_info(value, TensorProto.FLOAT, [self.batch, size])]
            for value, size in [("x", BAND_COUNT), (self.last_output, 2)]
        ]
        graph = helper.make_graph(self.nodes, name, *value_infos, self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.save(model, Path(sys.argv[1]) / f"{name}.onnx")
        session = onnxruntime.InferenceSession(model.SerializeToString())
        rows = [session.run(None, {"x": row[None]})[0] for row in inputs]
        expected[name] = np.ravel(rows).tolist()


def build_stacked(builder):
    builder.unsqueeze().conv(32).op("Relu").conv(32).op("Relu").pool(2, 2)
    builder.conv(48, pads=(0, 0)).pool(2, 2).op("Relu")
    return builder.op("Flatten").dense(24).op("Relu").dense(2)


build_stacked(NetworkBuilder()).save("stacked")
build_stacked(NetworkBuilder(batch=1)).save("batch-1")
builder = (
    NetworkBuilder().dense(4).op("Relu").dense(BAND_COUNT).op("Sigmoid").op("Mul", "x").unsqueeze()
)
builder.conv(16).op("Elu", alpha=0.5).pool(2, 1).conv(144, pads=(2, 0)).op("Elu")
builder.op("Flatten").dense(2).save("gated")
builder = (
    NetworkBuilder()
    .unsqueeze()
    .conv(5, 7, (2, 4), 2)
    .op("Tanh")
    .pool(3, 2)
    .conv(3, 4, (0, 1), bias=False)
)
builder.view().dense(9, transpose_weights=False).op("Sigmoid").dense(
    2, transpose_weights=False
).save("odd")

NetworkBuilder().unsqueeze().conv(8, dilation=2).op("Elu").op("Flatten").dense(2).save("dilated")
NetworkBuilder().unsqueeze().conv(8).pool(2, 2, "AveragePool").op("Flatten").dense(2).save(
    "averaged"
)
NetworkBuilder().unsqueeze().conv(8).op("Flatten").dense(2, alpha=2.0).save("scaled")
NetworkBuilder().unsqueeze().conv(8).op("Transpose", perm=[0, 2, 1]).op("Flatten").dense(2).save(
    "transposed"
)
builder = NetworkBuilder().unsqueeze().conv(8)
skip = builder.last_output
builder.conv(8).op("Add", skip).op("Flatten").dense(2).save("residual")
builder = NetworkBuilder()
builder.unsqueeze().conv(8).op("Reshape", builder.add_constant([-1, 4, 74])).pool(2, 2)
builder.channels, builder.length = 4, 37
builder.op("Flatten").dense(2).save("regrouped")
print(json.dumps({"inputs": inputs.tolist(), "expected": expected}))
