"""open_recording.py DIRECTORY

Opens a recording with Spectral Python, and prints its shape and median reflectance.
"""

import json
import sys
from pathlib import Path

import numpy as np
from spectral.io import envi

directory = Path(sys.argv[1])
images = [
    envi.open(directory / f"{part}{directory.name}.hdr") for part in ("", "WHITEREF_", "DARKREF_")
]
raw, white, dark = (np.asarray(image.load(), float) for image in images)
assert len(images[0].bands.centers) == raw.shape[2]
print(json.dumps({"shape": raw.shape, "belt": np.median((raw - dark) / (white - dark))}))
