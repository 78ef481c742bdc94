"""The CSV that says which file went into which part. Its checksums know a file that has moved."""

import contextlib
import dataclasses
import hashlib
import io
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rikeras.base.arguments import InputError
from rikeras.data.sources.listing import Entry
from rikeras.data.sources.loading import for_each_file
from rikeras.data.sources.spreadsheets import Rows, readings, text_cell, write_row
from rikeras.tasks.dataset import Dataset

HEADER = ["path", "label", "split", "sha256"]


def with_checksums(splits: Dataset) -> Dataset:
    """A source of arrays has none."""
    paths = [path for part in splits.parts.values() for path in part.files]
    checksums = dict(zip(paths, file_checksums(paths), strict=True))
    return dataclasses.replace(splits, checksums=checksums)


def split_record(splits: Dataset) -> str:
    text = io.StringIO()
    write_row(text, HEADER)
    for name, part in splits.parts.items():
        for row, path in enumerate(part.files):
            label = text_cell(splits.task.text(part.labels[row]))
            write_row(text, [os.path.abspath(path), label, name, splits.checksums[path]])
    return text.getvalue()


def parts_in_record(entries: Sequence[Entry], record: Path) -> list[str | None]:
    """For each entry, "test", "seen" (in training or validation), or None if it is new."""
    rows = _rows(record)
    seen = {cells[-1] for _, cells in rows if cells[2:3] != ["test"]}
    # Counted, so that a test file stays one even if it has a copy in training.
    tested = Counter(cells[-1] for _, cells in rows if cells[2:3] == ["test"])
    parts: list[str | None] = []
    for checksum in file_checksums([entry.path for entry in entries]):
        tested[checksum] -= 1
        parts.append("test" if tested[checksum] >= 0 else "seen" if checksum in seen else None)
    return parts


def recorded_parts(record: Path) -> dict[str, str]:
    """By checksum. A file with a copy in training counts as trained on."""
    rows = sorted((cells for _, cells in _rows(record)[1:]), key=lambda row: row[2:3] == ["train"])
    return {cells[-1]: cells[2] for cells in rows if len(cells) == len(HEADER)}


def _rows(record: Path) -> Rows:
    tables = readings(record, errors="replace")  # Its paths need not be UTF-8.
    rows = next((rows for rows in tables if rows and rows[0][1] == HEADER), None)
    if rows is None:
        raise InputError(f"{record} has lost its header, {HEADER}; give --part=all.")
    return rows


def file_checksums(paths: Sequence[str | Path]) -> list[str]:
    def checksum(path: Path) -> str:
        if path.is_file():
            with contextlib.suppress(OSError), path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        return ""  # Decoding will say what is wrong with it.

    return [*map(str, for_each_file(checksum, [*map(Path, paths)], "Checking"))]
