"""Write a capture of real maize with touching kernels or saturated pixels, and score a sort of it.

maize_belt.py SHARED write OUT [--layout NAME] [--saturated FRACTION] [--clipping NAME]
maize_belt.py SHARED score OUT RECIPE KERNEL_TABLE

The kernels, the sensor and the file format are those of `belts.py fx17`: 12-bit counts in uint16,
with no header key for the full scale. A kernel is clearly bad if the reference implementation
scores it at least 0.9 when it is isolated and unsaturated, and clearly good at 0.1 or less.
"""

import argparse
import csv
import importlib
import json
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

SAMPLES = 640
FULL_SCALE = 4095
CLEARLY_GOOD, CLEARLY_BAD = 0.1, 0.9
MARGIN = 2
MAX_GROUP_SIZE = 6


@dataclass
class Kernel:
    source_index: int
    mask: np.ndarray
    cube: np.ndarray
    top: int = 0
    left: int = 0

    def get_box(self) -> tuple[slice, slice]:
        height, width = self.mask.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)


class Belt:
    """Kernels that may touch. A later one may cover up to `overlap` pixels of earlier ones."""

    def __init__(self, line_count: int, overlap: int, sources: list, rng) -> None:
        self.overlap = overlap
        self.occupied = np.zeros((line_count, SAMPLES), bool)
        self.kernels: list[Kernel] = []
        self.sources = sources
        self.rng = rng

    def draw_kernel(self) -> Kernel:
        """Return a random kernel at a random position, in one of its eight orientations."""
        index = int(self.rng.integers(len(self.sources)))
        mask, cube = self.sources[index]
        quarter_turns = self.rng.integers(4)
        mask, cube = np.rot90(mask, quarter_turns), np.rot90(cube, quarter_turns, (1, 2))
        if self.rng.random() < 0.5:
            mask, cube = mask[::-1], cube[:, ::-1]
        top, left = (int(self.rng.integers(size)) for size in self.occupied.shape)
        return Kernel(index, mask, cube, top, left)

    def is_free(self, kernel: Kernel, gap: int = 0) -> bool:
        rows, columns = kernel.get_box()
        if min(rows.start, columns.start) < MARGIN:
            return False
        if rows.stop > len(self.occupied) - MARGIN or columns.stop > SAMPLES - MARGIN:
            return False
        if gap:
            rows, columns = (slice(axis.start - gap, axis.stop + gap) for axis in (rows, columns))
            return not self.occupied[rows, columns].any()
        return (self.occupied[rows, columns] & kernel.mask).sum() <= self.overlap

    def add_kernel(self, kernel: Kernel) -> None:
        self.occupied[kernel.get_box()] |= kernel.mask
        self.kernels.append(kernel)

    def add_neighbour(self, anchor: Kernel, angle: float) -> Kernel | None:
        """Add a kernel at `angle` from `anchor`, as close to it as it fits."""
        kernel = self.draw_kernel()
        offset = (np.array(anchor.mask.shape) - kernel.mask.shape) / 2
        origin = offset + (anchor.top, anchor.left)
        direction = np.array([np.sin(angle), np.cos(angle)])
        for distance in np.arange(5, max(anchor.mask.shape) + 3, 0.5):
            kernel.top, kernel.left = (round(value) for value in origin + distance * direction)
            if self.is_free(kernel):
                self.add_kernel(kernel)
                return kernel
        return None

    def fill(self, layout: str, coverage: float) -> None:
        """Add kernels up to `coverage`. `isolated` forbids contact, `random` permits it, and
        `chains` and `clusters` force it."""
        while self.occupied.mean() < coverage:
            for _ in range(10):
                kernel = self.draw_kernel()
                if not self.is_free(kernel, gap=int(layout == "isolated")):
                    continue
                self.add_kernel(kernel)
                if layout in ("chains", "clusters"):
                    self.grow_group(kernel, is_chain=layout == "chains")

    def grow_group(self, first: Kernel, is_chain: bool) -> None:
        group, heading = [first], self.rng.uniform(0, 2 * np.pi)
        for _ in range(self.rng.integers(1, MAX_GROUP_SIZE)):
            if is_chain:
                anchor, angle = group[-1], heading + self.rng.normal(0, 0.5)
            else:
                anchor, angle = group[self.rng.integers(len(group))], self.rng.uniform(0, 2 * np.pi)
            if neighbour := self.add_neighbour(anchor, angle):
                group.append(neighbour)


def saturate_pixels(counts, mask, fraction: float, clipping: str, rng: np.random.Generator) -> int:
    """Clip `fraction` of the pixels of `mask` in `counts` (bands, lines, samples)."""
    rows, columns = np.nonzero(mask)
    pixel_count = int(fraction * len(rows) + rng.random())
    if clipping == "mixed":
        clipping = rng.choice(["pixels", "bands", "glints"])
    if clipping == "glints":
        centre = rng.integers(len(rows))
        order = np.argsort(np.hypot(rows - rows[centre], columns - columns[centre]), kind="stable")
    else:
        order = rng.permutation(len(rows))
    for index in order[:pixel_count]:
        bands = slice(None)
        if clipping == "bands":
            first_band = rng.integers(len(counts) - 20)
            bands = slice(first_band, first_band + rng.integers(20, 120))
        counts[bands, rows[index], columns[index]] = FULL_SCALE
    return pixel_count


def load_sources(belts) -> list:
    data = np.load(belts.MAIZE / "maize-kernels.npz")
    return [belts.small_kernel(cube / 4095, data["wavelengths_nm"]) for cube in data["cubes"]]


def write_belt(args: argparse.Namespace) -> dict:
    belts = importlib.import_module("belts")
    rng = np.random.default_rng(args.seed)
    belt = Belt(args.lines, args.overlap, load_sources(belts), rng)
    belt.fill(args.layout, args.coverage)
    shape = (len(belts.FX17_NM), SAMPLES)
    dark = np.rint(rng.normal(200, 8, shape))
    illumination = np.outer(np.hanning(324)[50:274], np.hanning(1600)[480:1120])
    span = np.rint(3400 * illumination * rng.normal(1, 0.02, shape))
    background = np.rint(dark + 0.06 * span + rng.normal(0, 3, (8, *shape))).astype(np.uint16)
    counts = background[rng.integers(len(background), size=args.lines)]
    truth, saturated_count = [], 0
    for kernel in belt.kernels:
        rows, columns = kernel.get_box()
        raw = np.rint(dark[:, None, columns] + kernel.cube * span[:, None, columns])
        saturated_count += saturate_pixels(raw, kernel.mask, args.saturated, args.clipping, rng)
        np.copyto(counts[rows, :, columns], raw.swapaxes(0, 1), "unsafe", kernel.mask[:, None])
        centre = ndimage.center_of_mass(kernel.mask)
        truth.append(
            {
                "source_index": kernel.source_index,
                "first_line": rows.start,
                "last_line": rows.stop - 1,
                "first_pixel": columns.start,
                "last_pixel": columns.stop - 1,
                "centre_line": rows.start + centre[0],
                "centre_pixel": columns.start + centre[1],
            }
        )
    belts.write_capture(args.out, [counts], dark + span, dark, belts.FX17_NM, truth)
    _, blob_count = ndimage.label(belt.occupied, np.ones((3, 3)))
    return {"kernels": len(truth), "blobs": blob_count, "saturated_pixels": saturated_count}


def score_sources(recipe_directory: Path) -> np.ndarray:
    """Return the reference's score for each source kernel, isolated and unsaturated."""
    belts, reference = (importlib.import_module(name) for name in ("belts", "sort"))
    recipe = tomllib.loads((recipe_directory / "recipe.toml").read_text())
    model, spectrum = recipe["model"], recipe["spectrum"]
    bands = reference.nearest(belts.FX17_NM, spectrum["wavelengths_nm"])
    spectra = np.array([cube[bands][:, mask].mean(1) for mask, cube in load_sources(belts)])
    session = reference.open_model(recipe_directory / model["file"])
    probabilities = reference.classify(session, reference.preprocess(spectra, spectrum), model)
    return probabilities[:, np.isin(model["classes"], recipe["decision"]["reject"])].sum(1)


def read_table(path: Path) -> tuple[list[dict], np.ndarray]:
    """Return the rows, and each row's box as [[top, left], [bottom, right]] pixel edges."""
    with open(path, newline="") as file:
        rows = list(csv.DictReader(file))
    keys = ("first_line", "first_pixel", "last_line", "last_pixel")
    boxes = np.array([[int(row[key]) for key in keys] for row in rows]).reshape(-1, 2, 2)
    return rows, boxes + [[-0.5], [0.5]]


def score_table(args: argparse.Namespace) -> dict:
    """Count outcomes. A kernel matches the row of highest IoU whose box contains its centre."""
    scores = score_sources(args.recipe)
    rows, boxes = read_table(args.table)
    areas = np.prod(boxes[:, 1] - boxes[:, 0], 1)
    counts = dict.fromkeys(["bad", "bad_removed", "good", "good_lost"], 0)
    for kernel, box in zip(*read_table(args.out / "truth.csv"), strict=True):
        centre = [float(kernel["centre_line"]), float(kernel["centre_pixel"])]
        contains_centre = ((boxes[:, 0] <= centre) & (centre <= boxes[:, 1])).all(1)
        sides = np.minimum(boxes[:, 1], box[1]) - np.maximum(boxes[:, 0], box[0])
        intersection = np.prod(sides.clip(0), 1)
        overlap = contains_centre * intersection / (areas + np.prod(box[1] - box[0]) - intersection)
        is_rejected = bool(overlap.any()) and rows[overlap.argmax()]["fate"] == "rejected"
        score = scores[int(kernel["source_index"])]
        if score >= CLEARLY_BAD:
            counts["bad"] += 1
            counts["bad_removed"] += is_rejected
        elif score <= CLEARLY_GOOD:
            counts["good"] += 1
            counts["good_lost"] += is_rejected
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    commands = parser.add_subparsers(required=True)
    write = commands.add_parser("write")
    write.add_argument("out", type=Path)
    write.add_argument("--layout", choices=["isolated", "random", "chains", "clusters"])
    write.add_argument("--coverage", type=float, default=0.3)
    write.add_argument("--overlap", type=int, default=0)
    write.add_argument("--saturated", type=float, default=0.0)
    write.add_argument("--clipping", choices=["pixels", "bands", "glints", "mixed"])
    write.add_argument("--lines", type=int, default=500)
    write.add_argument("--seed", type=int, default=0)
    write.set_defaults(run=write_belt, layout="isolated", clipping="mixed")
    score = commands.add_parser("score")
    for name in ("out", "recipe", "table"):
        score.add_argument(name, type=Path)
    score.set_defaults(run=score_table)
    args = parser.parse_args()
    sys.path.insert(0, str(args.shared / "reference"))
    print(json.dumps(args.run(args)))


if __name__ == "__main__":
    main()
