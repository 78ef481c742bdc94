"""Numbered folders that appear whole, because TensorFlow Serving polls for them."""

import itertools
import os
from pathlib import Path


def publish(draft: Path, folder: Path) -> Path:
    """Renames `draft` to the number after the highest in `folder`."""
    for path in filter(Path.is_file, draft.rglob("*")):
        with path.open("ab") as file:
            os.fsync(file.fileno())
    numbers = [int(path.name) for path in folder.iterdir() if path.name.isdecimal()]
    versions = (folder / str(number) for number in itertools.count(max(numbers, default=0) + 1))
    while True:
        version = next(versions)
        try:
            return draft.rename(version)
        except OSError:
            if not version.exists():  # If it does, another export was quicker.
                raise
