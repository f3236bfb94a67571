"""compare_cubes.py CUBES KERNELS.csv EXPECTED.csv SPECTRA.npy RECIPE

Opens each saved cube with Spectral Python, and prints the maximum absolute error of the mean
spectra against SPECTRA.npy.
"""

import csv
import json
import sys
import tomllib
from pathlib import Path

import numpy as np
from spectral.io import envi

cube_directory, actual_table, expected_table, spectra_path, recipe_directory = map(
    Path, sys.argv[1:]
)
recipe_wavelengths_nm = tomllib.loads((recipe_directory / "recipe.toml").read_text())["spectrum"][
    "wavelengths_nm"
]


def read_rows(path):
    with open(path) as file:
        return {(r["first_line"], r["first_pixel"]): r for r in csv.DictReader(file)}


expected = dict(zip(read_rows(expected_table), np.load(spectra_path), strict=True))
max_errors = []
for position, row in read_rows(actual_table).items():
    image = envi.open(cube_directory / f"kernel-{int(row['kernel']):06}.hdr")
    cube = np.asarray(image.load(), float)
    mask = cube.any(2)
    assert mask.sum() == int(row["pixels"])
    bands = np.abs(np.subtract.outer(recipe_wavelengths_nm, image.bands.centers)).argmin(1)
    max_errors.append(np.abs(cube[mask].mean(0)[bands] - expected[position]).max())
print(json.dumps({"cubes": len(max_errors), "worst": max(max_errors)}))
