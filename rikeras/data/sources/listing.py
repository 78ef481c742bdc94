"""Which files a source names, before any of them is opened."""

import dataclasses
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rikeras.data.reading.images import SUFFIXES

PART_WORDS = {
    "train": {"train", "training"},
    "validation": {"val", "valid", "validation"},
    "test": {"test", "testing"},
}
CLUTTER = {"__macosx", "thumbs.db", "desktop.ini"}


class Entry(NamedTuple):
    path: Path
    label: str = ""
    part: str = "train"
    group: str = ""


@dataclasses.dataclass
class Listing:
    """`left_out` maps a name to a reason, which completes a sentence that starts with it."""

    entries: list[Entry] = dataclasses.field(default_factory=list)
    left_out: dict[str, str] = dataclasses.field(default_factory=dict)

    def images_under(self, folder: Path, *above: Path) -> list[Path]:
        """At any depth. Other files are recorded as left out."""
        files = list(files_under(folder, *above))
        self.left_out |= {str(path): "is not an image file" for path in files if not is_image(path)}
        return [path for path in files if is_image(path)]


def part_name(text: str) -> str | None:
    """Knows `Training` and `seg_test` too."""
    words = set(re.findall("[a-z]+", text.lower()))
    return next((part for part, spellings in PART_WORDS.items() if words & spellings), None)


def is_image(name: str | Path) -> bool:
    return os.path.splitext(name)[1].lower() in SUFFIXES


def contents(folder: Path) -> list[Path]:
    """Leaves out what operating systems and editors put there."""
    names = sorted(os.listdir(folder))
    return [folder / name for name in names if name[0] != "." and name.lower() not in CLUTTER]


def files_under(folder: Path, *above: Path) -> Iterator[Path]:
    """Follows links, but not one that leads back to a folder above."""
    if any(map(folder.samefile, above)):
        return
    for path in contents(folder):
        if path.is_dir():
            yield from files_under(path, folder, *above)
        else:
            yield path
