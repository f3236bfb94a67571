"""Write the 37 real maize kernels as a tray, seen by cameras whose bands are shifted.

shifted_maize.py SHARED NAME=SHIFT_NM...

Each capture has a header with its true wavelengths, and a truth.csv in reading order.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline

sys.path.insert(0, str(Path(sys.argv[1]) / "reference"))
import belts

COLUMN_COUNT = 7
CELL_PIXELS = 57
# The stored cubes are reflectance x STORED_SCALE. The white stays below the 12-bit full scale.
STORED_SCALE = 4095
WHITE_COUNT = 4000

kernels = np.load(belts.MAIZE / "maize-kernels.npz")
wavelengths_nm = kernels["wavelengths_nm"]
cubes = kernels["cubes"]
belt_spectrum = np.median(cubes[:, :, :3, :3], axis=(0, 2, 3))
scene = np.tile(belt_spectrum[None, :, None], (6 * CELL_PIXELS, 1, COLUMN_COUNT * CELL_PIXELS))
for index, cube in enumerate(cubes):
    top, left = (CELL_PIXELS * cell + 1 for cell in divmod(index, COLUMN_COUNT))
    scene[top : top + cube.shape[1], :, left : left + cube.shape[2]] = cube.transpose(1, 0, 2)
truth = [{"reading_order": n, "oil": oil} for n, oil in enumerate(kernels["oil_percent"], 1)]
white = np.full(scene.shape[1:], WHITE_COUNT)
# A linear model of the shifted camera would blur the spectra, which a real camera does not.
basis = CubicSpline(wavelengths_nm, np.eye(len(wavelengths_nm)))
for argument in sys.argv[2:]:
    name, shift_nm = argument.split("=")
    axis_nm = wavelengths_nm + float(shift_nm)
    counts = np.rint(basis(axis_nm) @ scene * WHITE_COUNT / STORED_SCALE).clip(0)
    belts.write_capture(Path(name), [counts], white, 0 * white, axis_nm, truth)
