"""time_onnx.py MODEL BATCH: ONNX Runtime's median seconds for a batch, on one thread."""

import json
import sys
import time

import numpy as np
import onnxruntime

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = options.inter_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
(model_input,) = session.get_inputs()
rows = np.random.default_rng(0).random((int(sys.argv[2]), *model_input.shape[1:]), np.float32)
times = []
while sum(times) < 0.3:
    start_time = time.perf_counter()
    session.run(None, {model_input.name: rows})
    times.append(time.perf_counter() - start_time)
print(json.dumps({"seconds": float(np.median(times))}))
