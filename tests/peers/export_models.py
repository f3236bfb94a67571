"""export_models.py DIR: saves a 6-feature classifier in the ONNX variants that exporters produce.

Prints test inputs and, for each file, the probability of the second class as computed by NumPy or
scikit-learn.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from scipy.special import softmax
from skl2onnx import to_onnx
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

output_directory = Path(sys.argv[1])
rng = np.random.default_rng(0)
weights = rng.normal(size=(6, 2))
inputs = rng.random((37, 6)).astype(np.float32)
expected = {}


def save_model(
    name,
    shape,
    output_ops=("Softmax",),
    dtype=np.float32,
    matrix=weights,
    has_label_output=False,
    weights_as_inputs=False,
):
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = [
        helper.make_node("Reshape", ["x", "rows"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w"], ["y0"]),
        *(helper.make_node(op, [f"y{i}"], [f"y{i + 1}"]) for i, op in enumerate(output_ops)),
    ]
    outputs = [
        helper.make_tensor_value_info(f"y{len(output_ops)}", element_type, ["n", matrix.shape[1]])
    ]
    if has_label_output:
        nodes.append(helper.make_node("ArgMax", ["y0"], ["label"], axis=1))
        outputs.insert(0, helper.make_tensor_value_info("label", TensorProto.INT64, ["n", 1]))
    graph_inputs = [helper.make_tensor_value_info("x", element_type, shape)]
    if weights_as_inputs:
        graph_inputs.append(helper.make_tensor_value_info("w", element_type, matrix.shape))
    constants = [
        numpy_helper.from_array(matrix.astype(dtype), "w"),
        numpy_helper.from_array(np.array([-1, 6]), "rows"),
    ]
    graph = helper.make_graph(nodes, name, graph_inputs, outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    external = {"location": "weights.data", "size_threshold": 0} if name == "external" else {}
    onnx.save(
        model, output_directory / f"{name}.onnx", save_as_external_data=bool(external), **external
    )
    expected[name] = softmax(inputs @ weights, 1)[:, 1].tolist()


difference = weights[:, 1:] - weights[:, :1]
save_model("plain", ["n", 6])
save_model("channel-first", ["n", 1, 6])
save_model("channel-last", ["n", 6, 1])
save_model("open-width", ["n", "bands"])
save_model("no-batch", [6])
save_model("batch-1", [1, 6])
save_model("batch-8", [8, 6])
save_model("doubles", ["n", 6], dtype=np.float64)
save_model("halves", ["n", 6], dtype=np.float16)
save_model("label-first", ["n", 6], has_label_output=True)
save_model("weights-as-inputs", ["n", 6], weights_as_inputs=True)
save_model("external", ["n", 6])
save_model("logits", ["n", 6], output_ops=())
save_model("log-softmax", ["n", 6], output_ops=("LogSoftmax",))
save_model("one-logit", ["n", 6], output_ops=(), matrix=difference)
save_model("one-probability", ["n", 6], output_ops=("Sigmoid",), matrix=difference)
save_model("softmax-twice", ["n", 6], output_ops=("Softmax", "Softmax"))
save_model("image", ["n", 2, 3])

x = rng.random((200, 6)).astype(np.float32)
target = x @ difference[:, 0] + 0.3 * rng.normal(size=200)
y = np.where(target > np.median(target), "spoilt", "good")
for name, model in {
    "zipmap": make_pipeline(StandardScaler(), LogisticRegression()),
    "lda": LinearDiscriminantAnalysis(),
    "mlp": MLPClassifier((4,), solver="lbfgs", alpha=1, max_iter=2000, random_state=0),
    "forest": RandomForestClassifier(5, random_state=0),
}.items():
    onnx.save(to_onnx(model.fit(x, y), x[:1], target_opset=17), output_directory / f"{name}.onnx")
    expected[name] = model.predict_proba(inputs)[:, 1].tolist()
# skl2onnx doubles a two-class LDA's logit, so the file itself differs from scikit-learn.
probability_maps = onnxruntime.InferenceSession(output_directory / "lda.onnx").run(
    None, {"X": inputs}
)[1]
expected["lda"] = [row["spoilt"] for row in probability_maps]
regression = LinearRegression().fit(x, target)
onnx.save(to_onnx(regression, x[:1], target_opset=17), output_directory / "regression.onnx")
expected["regression"] = regression.predict(inputs).tolist()
print(json.dumps({"inputs": inputs.tolist(), "expected": expected}))
