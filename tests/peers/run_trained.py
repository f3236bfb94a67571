"""Validates trained models with the ONNX checker, and runs them on ONNX Runtime.

Supports only the zscore step. Prints each recipe's maximum absolute error on its test vectors.
"""

import json
import sys
import tomllib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

max_errors = {}
for directory in map(Path, sys.argv[1:]):
    model = onnx.load(directory / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    recipe = tomllib.loads((directory / "recipe.toml").read_text())
    x = np.array([vector["spectrum"] for vector in recipe["test_vectors"]], np.float32)
    for step in recipe["spectrum"]["steps"]:
        x = (x - np.array(step["mean"])) / step["std"]
    session = onnxruntime.InferenceSession(directory / "model.onnx")
    (outputs,) = session.run(None, {"features": x.astype(np.float32)})
    expected = [vector["outputs"] for vector in recipe["test_vectors"]]
    max_errors[directory.name] = np.abs(outputs - expected).max()
print(json.dumps(max_errors))
