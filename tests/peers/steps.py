"""Prints a spectrum, and preprocessing steps with outputs from NumPy, SciPy and scikit-learn."""

import json

import numpy as np
from scipy.signal import detrend, savgol_filter
from sklearn.decomposition import PCA

rng = np.random.default_rng(0)
table = 0.4 + 0.2 * np.sin(np.arange(41) / 7) + 0.03 * rng.normal(size=(30, 41))
x = table[0].astype(np.float32).astype(float)
mean, std = table.mean(0), table.std(0)
slope, intercept = np.polyfit(mean, x, 1)
pca = PCA(4).fit(table)
weights, loadings = 0.2 * rng.normal(size=(2, 2, 41))
corrected = x - mean
for w, p in zip(weights, loadings, strict=True):
    corrected = corrected - (corrected @ w) * p

cases = [
    ({"op": "savgol", "window": w, "order": o, "derivative": d}, savgol_filter(x, w, o, d))
    for w, o, d in [(3, 1, 0), (11, 1, 0), (11, 2, 1), (15, 3, 2), (41, 5, 0), (9, 4, 3)]
] + [
    ({"op": "snv"}, (x - x.mean()) / x.std()),
    ({"op": "msc", "reference": mean}, (x - intercept) / slope),
    ({"op": "detrend"}, detrend(x)),
    ({"op": "select", "wavelengths_nm": [1204, 1000, 1399]}, x[[20, 0, 40]]),
    ({"op": "zscore", "mean": mean, "std": std}, (x - mean) / std),
    ({"op": "derivative1"}, np.gradient(x)),
    ({"op": "derivative2"}, np.gradient(np.gradient(x))),
    ({"op": "absorbance"}, np.log10(1 / x)),
    ({"op": "pca", "mean": pca.mean_, "components": pca.components_}, pca.transform([x])[0]),
    ({"op": "osc", "mean": mean, "weights": weights, "loadings": loadings}, corrected + mean),
]
print(json.dumps({"spectrum": x, "cases": cases}, default=np.ndarray.tolist))
