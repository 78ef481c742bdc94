"""Whole commands, over the time that Python takes to import TensorFlow alone."""

import argparse
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from timing import median_and_quartiles, print_row, time_by_turns

RIKERAS = Path(sys.executable).with_name("rikeras")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", nargs="+", required=True)
    parser.add_argument("--image", required=True)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    commands = {
        "import": [sys.executable, "-c", "import tensorflow"],
        "train --help": [RIKERAS, "train", "--help"],
        **{run: [RIKERAS, "predict", f"--run={run}", arguments.image] for run in arguments.runs},
    }
    run = partial(subprocess.run, capture_output=True, check=True)
    seconds = time_by_turns({k: partial(run, x) for k, x in commands.items()}, arguments.rounds)
    for name, each in seconds.items():
        print_row(name, f"{np.median(each):.1f} s", median_and_quartiles(each / seconds["import"]))
