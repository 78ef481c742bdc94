"""Sums or averages the predictions of each group, such as a well, for `predict --by`."""

import cmath
import math
from collections.abc import Iterator, Sequence

from rikeras.base.arguments import InputError
from rikeras.data.sources.columns import to_heading_key
from rikeras.data.sources.groups import normalize_group
from rikeras.io.names import join_names
from rikeras.tasks.parts.results import Cell, Summand


class Summaries:
    """Takes each image's summands, and holds only the totals."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, ...], tuple[Sequence[Cell], list[Summand], int]] = {}
        self._units: dict[str, Cell] = {}

    def add(self, group: Sequence[Cell], summands: Sequence[Summand]) -> None:
        key = tuple(normalize_group(str(cell)) for cell in group)
        group, totals, count = self._groups.get(key, (group, [], 0))
        added = []
        for number, (name, value, way, period) in enumerate(summands):
            if way == "same" and self._units.setdefault(name, value) != value:
                raise InputError(
                    f"--by cannot add areas in {self._units[name]} to areas in {value}. Give every "
                    "file a pixel size, or none."
                )
            total = totals[number].value if totals else 0
            if way != "same" and value is not None:
                value = total + (cmath.rect(1, math.tau * value / period) if period else value)
            added.append(Summand(name, value, way, period))
        self._groups[key] = (group, added, count + 1)

    @property
    def columns(self) -> list[str]:
        first = next(iter(self._groups.values()), ((), [], 0))
        return ["images", *(each.name for each in first[1])]

    def list_rows(self) -> Iterator[list[Cell]]:
        for group, totals, count in self._groups.values():
            yield [*group, count, *(_finish(each, count) for each in totals)]


def _finish(total: Summand, count: int) -> Cell:
    if total.period:
        return cmath.phase(total.value) / math.tau * total.period % total.period
    return total.value / count if total.way == "mean" and total.value is not None else total.value


def find_group_columns(by: str, headings: Sequence[str]) -> list[int | str]:
    """Returns each column's position in the table, or "well" or "folder" to read from the paths."""
    keys, columns = [*map(to_heading_key, headings)], list[int | str]()
    for name in [by] if to_heading_key(by) in keys else by.split(","):
        if (key := to_heading_key(name)) not in (*keys, "well", "folder"):
            choices = join_names(dict.fromkeys([*headings, "well", "folder"]), 30)
            raise InputError(f"--by names {name!r}, which is none of {choices}.")
        columns.append(keys.index(key) if key in keys else key)
    return columns
