"""What the tasks share whose labels are a table's cells, in any number of columns."""

import dataclasses
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rikeras.base.arguments import InputError
from rikeras.data.sources.columns import Columns, Sheet
from rikeras.data.sources.listing import Listing, contents
from rikeras.data.sources.names import is_missing, listed
from rikeras.data.sources.numbers import are_numbers, meanings, read_numbers
from rikeras.data.sources.tables import list_table
from rikeras.tasks.base import Task

LEAST_STEPS, USUAL_BATCH = 10, 32
FEW_VALUES = 20  # So many whole numbers may well be classes.


class Tabled(Task):
    """An entry's label is JSON, from `read_labels`. An .npz gives numbers instead."""

    refuses: ClassVar[Any] = ("class_weights", "classes_in_names", "label_smoothing")

    def read_labels(self, sheet: Sheet, table: Path) -> Sequence[Any]:
        """Each row's label, or None. It narrows `sheet.spread` to the columns that it reads."""
        raise NotImplementedError

    def list_files(self, source: str, columns: Columns, in_names: bool) -> Listing | None:
        from rikeras.data.sources.kinds import is_path, is_table, list_files

        def as_texts(sheet: Sheet) -> list[str]:
            labels = self.read_labels(sheet, Path(source))
            return ["" if each is None else json.dumps(each) for each in labels]

        if is_table(source):
            return list_table(Path(source), dataclasses.replace(columns, spread=True), as_texts)
        if os.path.isdir(source) or not is_path(source):
            tables = tables_in(source)
            such = f", such as {tables[0]}" if tables else ""
            raise InputError(f"This --task needs a table or an .npz file as --data{such}.")
        return list_files(source, columns)

    def defaults(self, targets: Any) -> dict[str, Any]:
        """One pass over a few images would be too few steps."""
        steps = {"steps_per_epoch": LEAST_STEPS} if len(targets) < LEAST_STEPS * USUAL_BATCH else {}
        return {"label_smoothing": 0.0, **steps}


def tables_in(folder: str) -> list[Path]:
    from rikeras.data.sources.kinds import is_table

    paths = contents(Path(folder)) if os.path.isdir(folder) else []
    return [path for path in paths if is_table(str(path)) and path.suffix.lower() != ".txt"]


def number_rows(sheet: Sheet, table: Path, headings: Sequence[str] = ()) -> list[Any]:
    """Each row's numbers by their headings. `headings` mark the likely column, if none is named."""
    if not sheet.is_named:
        numeric = [n for n in sheet.spread if are_numbers(sheet.column(n))]
        headed = (headings and sheet.headed(headings)) or sheet.headed(("label", "target"))
        likely = headed or numeric or sheet.spread
        if len(likely) != 1:
            raise InputError(
                f"{table} has the columns {listed(sheet.header)}; give those to learn as "
                "--label_column, with commas between several."
            )
        sheet.spread = likely
    places = [f"{table}, line {line}," for line, _ in sheet.rows]
    columns = [read_numbers(sheet.column(n), places) for n in sheet.spread]
    names = [sheet.header[n] or "value" for n in sheet.spread]
    rows = zip(*columns, strict=True)
    return [None if None in row else dict(zip(names, row, strict=True)) for row in rows]


def as_numbers(labels: np.ndarray, part: str) -> tuple[list[str], np.ndarray]:
    """The headings, which arrays lack, and the numbers (images, columns)."""
    if rows := from_table(labels):
        return [*rows[0]], np.array([[*row.values()] for row in rows], float)
    if labels.dtype.kind not in "buif" or labels.ndim > 2 or not np.isfinite(labels).all():
        raise InputError(f"y_{part} must hold finite numbers: one, or one row, for each image.")
    return [], labels.reshape(len(labels), -1).astype(float)


def from_table(labels: np.ndarray) -> list[Any]:
    """Empty if the labels are an .npz file's own."""
    is_json = labels.ndim == 1 and labels.dtype.kind == "U" and labels[0].startswith(("{", "["))
    return [*map(json.loads, labels)] if is_json else []


def like_measurements(cells: Sequence[str]) -> str:
    """Why these are more likely measurements than classes, or ""."""
    filled = [cell for cell in cells if not is_missing(cell)]
    values = {min(each.values()) for each in map(meanings, filled) if each}
    are_many = len(values) > (FEW_VALUES if all(x % 1 == 0 for x in values) else 2)
    has_fractions = any(x % 1 for x in values) and len(values) > FEW_VALUES
    if 2 * len([*filter(meanings, filled)]) > len(filled) and (
        has_fractions or (are_many and len(values) > len(filled) / 3)
    ):
        return f"{len(values):,} different numbers in {len(filled):,} rows"
    return ""
