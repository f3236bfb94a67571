"""Computes texture features with scikit-image, and with NumPy for the two that it lacks.

`check`: prints grayscale images and their features. `time FILE`: times scikit-image's features.
`wheat FILE`: saves real kernels as cubes scaled to one mean spectrum, and scores an SVM on them.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import spectral
from scipy.ndimage import gaussian_filter
from skimage.feature import graycomatrix, graycoprops
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

BACKGROUND_LEVEL = 32
ANGLES = np.radians([0, 45, 90, 135])


def compute_cooccurrence(image):
    return graycomatrix(image, [1], ANGLES, BACKGROUND_LEVEL + 1, symmetric=True)[
        :BACKGROUND_LEVEL, :BACKGROUND_LEVEL
    ]


def compute_skimage_features(counts):
    names = ["entropy", "homogeneity", "energy", "correlation"]
    return np.array([graycoprops(counts, name)[0] for name in names]).T


def compute_haralick_features(counts):
    used = counts.sum(0) > 0
    p = counts[used][:, used] / counts.sum()
    px = p.sum(1)
    if len(px) < 2:
        return [0, 0]
    joint_entropy = -(p[p > 0] * np.log(p[p > 0])).sum()
    independent_entropy = -(p * np.log(np.outer(px, px))).sum()
    q = np.einsum("ik,jk,i,k->ij", p, p, 1 / px, 1 / px)
    second_eigenvalue = np.sort(np.linalg.eigvals(q).real)[-2]
    return [
        (joint_entropy - independent_entropy) / -(px * np.log(px)).sum(),
        np.sqrt(max(second_eigenvalue, 0)),
    ]


def generate_cases():
    rng, cases = np.random.default_rng(0), []
    images = [np.full((4, 5), 7), np.indices((6, 6)).sum(0) % 2 * 31]
    for _ in range(60):
        shape = rng.integers(4, 90, 2)
        noise = gaussian_filter(rng.normal(size=shape), rng.choice([0, 0.7, 2, 5]))
        image = np.clip(16 + noise / noise.std() * rng.choice([0.5, 3, 8]), 0, 31)
        y, x = np.indices(shape) / shape[:, None, None] - 0.5
        images.append(np.where(x * x + y * y < rng.uniform(0.2, 0.5), image, BACKGROUND_LEVEL))
    for image in (image.astype(np.uint8) for image in images):
        counts = compute_cooccurrence(image)
        haralick_features = [
            compute_haralick_features(counts[:, :, 0, angle].astype(float)) for angle in range(4)
        ]
        features = np.hstack([compute_skimage_features(counts), haralick_features])
        cases.append({"image": image.tolist(), "features": features.ravel().tolist()})
    return cases


def measure_seconds(path):
    images, times = [np.array(rows, np.uint8) for rows in json.loads(Path(path).read_text())], []
    for _ in range(5):
        start_time = time.perf_counter()
        for image in images:
            compute_skimage_features(compute_cooccurrence(image))
        times.append(time.perf_counter() - start_time)
    return min(times)


def prepare_wheat(path):
    data = np.load(path)
    indices = np.flatnonzero(np.isin(data["label"], ["back", "crease"]))
    indices = np.random.default_rng(0).permutation(indices)
    cubes, labels = data["cubes"][indices].transpose(0, 2, 3, 1) / 4095, data["label"][indices]
    masks = cubes.sum(-1) > 0
    mean_spectrum = cubes[masks].mean(0)
    for index, (cube, mask, label) in enumerate(zip(cubes, masks, labels, strict=True)):
        cube *= mean_spectrum / cube[mask].mean(0)
        Path("wheat", label).mkdir(parents=True, exist_ok=True)
        metadata = {"wavelength": list(range(1000, 2000, 100)), "wavelength units": "nm"}
        name = f"wheat/{label}/{index:03}.hdr"
        spectral.envi.save_image(name, cube.astype(np.float32), metadata=metadata)
    pca = PCA(3).fit(cubes[masks])
    scores = (cubes - pca.mean_) @ pca.components_.T
    low, high = np.percentile(scores[masks], [0.5, 99.5], axis=0)
    gray_levels = np.where(
        masks[..., None], np.clip((scores - low) / (high - low) * 32, 0, 31), BACKGROUND_LEVEL
    )
    kernels = gray_levels.astype(np.uint8).transpose(0, 3, 1, 2)
    x = [
        np.ravel([compute_skimage_features(compute_cooccurrence(image)) for image in kernel])
        for kernel in kernels
    ]
    accuracy = cross_val_score(make_pipeline(StandardScaler(), SVC(C=10)), x, labels).mean()
    return {"kernels": len(x), "accuracy": accuracy}


print(
    json.dumps(
        {"check": generate_cases, "time": measure_seconds, "wheat": prepare_wheat}[sys.argv[1]](
            *sys.argv[2:]
        )
    )
)
