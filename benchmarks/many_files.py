"""How the time and the peak memory of `rikeras train` grow from 10,000 files to 100,000."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

MAIN = Path(__file__).resolve().parents[1] / "train" / "main.py"
COUNTS, SHAPE, CLASSES = (10_000, 100_000), (64, 64, 3), 10
# A small network, so that handling the files is as large a share of the run as it can be.
FLAGS = (
    "--epochs=1",
    "--network=steerable",
    "--width=tiny",
    "--rotations=4",
    "--turned_test_images=100",
)


def add_noise_images(root, numbers):
    for number in numbers:
        path = root / str(number % CLASSES) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(number).integers(256, size=SHAPE, dtype="u1")).save(
            path
        )


def measure(folder):
    """The seconds and the peak gigabytes of one whole command."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, MAIN, "--data=images", *FLAGS], cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The training failed.")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6  # Linux counts in kB.


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        results = []
        for written, count in zip((0, *COUNTS), COUNTS, strict=False):
            add_noise_images(Path(folder, "images"), range(written, count))
            results.append(measure(folder))
    for count, (seconds, peak) in zip(COUNTS, results, strict=True):
        print(f"{count:,} files: {seconds:.0f} s, {peak:.2f} GB")
    print("Time grows {:.1f} times, and memory {:.2f} times".format(*np.divide(*results[::-1])))
