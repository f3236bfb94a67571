"""Calibrate a 16-bit BIL capture, and save it as `float/scan` and as `scaled/scan`."""

import json
import re
import sys
from pathlib import Path

import numpy as np

SCALE_FACTOR = 10_000


def main() -> None:
    directory, name = Path(sys.argv[1]), sys.argv[2]
    header = (directory / f"{name}.hdr").read_text()
    shape = [int(re.search(rf"^{key} = (\d+)", header, re.M)[1]) for key in ("bands", "samples")]
    counts, white, dark = (
        np.fromfile(directory / f"{prefix}{name}.raw", "<u2").reshape(-1, *shape).astype("<f4")
        for prefix in ("", "WHITEREF_", "DARKREF_")
    )
    reflectance = (counts - dark.mean(0)) / (white.mean(0) - dark.mean(0))
    scaled = np.rint(reflectance * SCALE_FACTOR).clip(0, 65_535).astype("<u2")
    for output_name, values, fields in (
        ("float", reflectance, "data type = 4"),
        ("scaled", scaled, f"data type = 12\nreflectance scale factor = {SCALE_FACTOR}"),
    ):
        output_directory = Path(output_name)
        output_directory.mkdir()
        values.tofile(output_directory / "scan.dat")
        (output_directory / "scan.hdr").write_text(header.replace("data type = 12", fields))
    print(json.dumps({"lines": len(counts)}))


if __name__ == "__main__":
    main()
