"""`python train/main.py ...` is `rikeras train ...`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # Works without installing.
    from rikeras_command import main

    sys.exit(main("train"))
