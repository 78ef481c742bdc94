"""Numbered folders that appear whole, because TensorFlow Serving polls for them."""

from pathlib import Path

from rikeras.base.files import flush_to_disk


def publish(draft: Path, folder: Path) -> Path:
    """Renames `draft` to the number after the highest in `folder`."""
    for path in filter(Path.is_file, draft.rglob("*")):
        flush_to_disk(path)
    number = max((int(path.name) for path in folder.iterdir() if path.name.isdecimal()), default=0)
    while True:
        number += 1
        version = folder / str(number)
        try:
            return draft.rename(version)
        except OSError:
            if not version.exists():  # If it does, another export was quicker.
                raise
