"""The time and the peak memory of `rikeras predict` on one large scene."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile

TILE = 512
RIKERAS = [sys.executable, "-c", "import rikeras_command as c; raise SystemExit(c.main())"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", required=True, help="a run that learnt masks of 8-bit RGB images")
    parser.add_argument("--side", type=int, default=10_000)
    arguments = parser.parse_args()
    side, rng = arguments.side, np.random.default_rng(0)
    count = len(range(0, side, TILE)) ** 2
    noise = (rng.integers(256, size=(TILE, TILE, 3), dtype="u1") for _ in range(count))
    with tempfile.TemporaryDirectory() as folder:
        scene = Path(folder, "scene.tif")
        tifffile.imwrite(scene, noise, shape=(side, side, 3), dtype="u1", tile=(TILE, TILE))
        start = time.perf_counter()
        flags = f"--run={arguments.run}", f"--output_dir={folder}/maps"
        _, status, usage = os.wait4(subprocess.Popen([*RIKERAS, "predict", *flags, scene]).pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit("The prediction failed.")
    peak = usage.ru_maxrss / 1e6  # Linux counts in kB.
    print(f"{seconds:.0f} s, {side**2 / seconds / 1e6:.2f} million pixels a second, {peak:.2f} GB")
