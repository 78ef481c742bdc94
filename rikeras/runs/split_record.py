"""The CSV that says which file went into which part. Its checksums know a file that has moved."""

import contextlib
import hashlib
import io
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rikeras.base.arguments import InputError
from rikeras.data.feeding.splits import Splits
from rikeras.data.sources.listing import Entry
from rikeras.data.sources.loading import for_each_file
from rikeras.data.sources.spreadsheets import readings, text_cell, write_row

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
    write_row(text, HEADER)
    for name, part in splits.parts.items():
        assert part.paths is not None
        for path, label, checksum in zip(part.paths, part.labels, checksums[name], strict=True):
            write_row(
                text, [os.path.abspath(path), text_cell(splits.class_names[label]), name, checksum]
            )
    return text.getvalue()


def parts_in_record(entries: Sequence[Entry], record: Path) -> list[str | None]:
    """For each entry, "test", "seen" (in training or validation), or None if it is new."""
    tables = readings(record, errors="replace")  # Its paths need not be UTF-8.
    rows = next((rows for rows in tables if rows and rows[0][1] == HEADER), None)
    if rows is None:
        raise InputError(f"{record} has lost its header, {HEADER}; give --part=all.")
    seen = {cells[-1] for _, cells in rows if cells[2:3] != ["test"]}
    # Counted, so that a test file stays one even if it has a copy in training.
    tested = Counter(cells[-1] for _, cells in rows if cells[2:3] == ["test"])
    parts: list[str | None] = []
    for checksum in _checksums([entry.path for entry in entries]):
        tested[checksum] -= 1
        parts.append("test" if tested[checksum] >= 0 else "seen" if checksum in seen else None)
    return parts


def _checksums(paths: Sequence[Path]) -> list[str]:
    def checksum(path: Path) -> str:
        if path.is_file():
            with contextlib.suppress(OSError), path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        return ""  # Decoding will say what is wrong with it.

    return [*map(str, for_each_file(checksum, paths, "Checking"))]
