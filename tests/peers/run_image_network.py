"""Validates large networks with the ONNX checker, and prints their input shapes and weight counts.

Also saves `conv3d.onnx`, a network with a true 3D convolution, for cubes of 2 x 8 x 8. Its logit
is (sum of band 1 - sum of band 0) / 10.
"""

import json
import sys

import numpy as np
import onnx
from onnx import helper, numpy_helper

results = {}
for directory in sys.argv[1:]:
    model = onnx.load(f"{directory}/model.onnx")
    onnx.checker.check_model(model, full_check=True)
    weights = {tensor.name: int(np.prod(tensor.dims)) for tensor in model.graph.initializer}
    convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
    results[directory] = {
        "input": [size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim[1:]],
        "convolutions": len(convolutions),
        "weights": sum(weights[node.input[1]] for node in convolutions),
    }

filters = np.ones((1, 1, 2, 8, 8), np.float32) * np.float32([-1, 1])[:, None, None]
graph = helper.make_graph(
    [helper.make_node("Conv", ["x", "w"], ["c"]), helper.make_node("Flatten", ["c"], ["y"])],
    "conv3d",
    [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 1, 2, 8, 8])],
    [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["n", 1])],
    [numpy_helper.from_array(filters / 10, "w")],
)
opsets = [helper.make_opsetid("", 17)]
onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), "conv3d.onnx")
print(json.dumps(results))
