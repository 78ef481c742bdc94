"""The CSV that says which file went into which part. Its checksums know a file that has moved."""

import contextlib
import csv
import hashlib
import io
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rikeras.arguments import InputError
from rikeras.data.listing import Entry
from rikeras.data.loading import for_each_file
from rikeras.data.splits import Splits
from rikeras.data.spreadsheets import readings, text_cell

HEADER = ["path", "label", "split", "sha256"]


def part_checksums(splits: Splits) -> dict[str, list[str]]:
    """Nothing for a source of arrays."""
    return {
        name: _checksums([*map(Path, part.paths)])
        for name, part in splits.parts.items()
        if part.paths is not None
    }


def split_record(splits: Splits, checksums: dict[str, list[str]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(HEADER)
    for name, part in splits.parts.items():
        assert part.paths is not None
        for path, label, checksum in zip(part.paths, part.labels, checksums[name], strict=True):
            writer.writerow(
                [os.path.abspath(path), text_cell(splits.class_names[label]), name, checksum]
            )
    return text.getvalue()


def unseen_entries(entries: Sequence[Entry], record: Path) -> list[Entry]:
    """Those that the record has in neither the train part nor the validation part."""
    tables = readings(record, errors="replace")  # Its paths need not be UTF-8.
    rows = next((rows for rows in tables if rows and rows[0][1] == HEADER), None)
    if rows is None:
        raise InputError(f"{record} has lost its header, {HEADER}; give --part=all.")
    # Counted, so that a test file stays one even if it has a copy in training.
    seen = Counter(cells[-1] for _, cells in rows if cells[2:3] != ["test"])
    unseen = []
    for entry, checksum in zip(entries, _checksums([e.path for e in entries]), strict=True):
        seen[checksum] -= 1
        if seen[checksum] < 0:
            unseen.append(entry)
    return unseen


def _checksums(paths: Sequence[Path]) -> list[str]:
    def checksum(path: Path) -> str:
        if path.is_file():
            with contextlib.suppress(OSError), path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        return ""  # Decoding will say what is wrong with it.

    return [*map(str, for_each_file(checksum, paths, "Checking"))]
