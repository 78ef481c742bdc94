"""Lays predictions out as the table of `rikeras predict`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

from rikeras.base.arguments import InputError
from rikeras.data.sources.columns import to_heading_key
from rikeras.data.sources.wells import list_folders, read_wells
from rikeras.inference.summaries import Summaries, find_group_columns
from rikeras.io.images import Unreadable
from rikeras.tasks.parts.results import Cell, Result, Summand

Row = tuple[str | float, ...]


class Table(NamedTuple):
    columns: list[str]
    rows: Iterator[Row | Unreadable]


class FramePrediction(NamedTuple):
    """What the table needs of the result for an image, or for one frame of a time series.

    `cells` are those after the path and the frame.
    """

    path: str | None
    frame: int | None
    cells: Sequence[Cell]
    summands: Sequence[Summand]
    files: Sequence[str]
    unfamiliar: bool | float | None
    novelty: float | None

    @classmethod
    def from_result(cls, result: Result, with_details: bool) -> Self:
        cells = [cell for _, cell in result.list_cells(with_details)][2 if result.frame else 1 :]
        parts = cells, result.list_summands(), result.list_files()
        return cls(result.path, result.frame, *parts, result.unfamiliar, result.novelty)

    def move(self, path: str | None, files: Mapping[str, str]) -> Self:
        """Returns a copy with the true path of its image, and the new paths of its files."""
        cells = [files.get(x, x) if isinstance(x, str) else x for x in self.cells]
        return self._replace(path=path, cells=cells, files=[files[x] for x in self.files])


class Layout:
    """The columns that come before the predictions: a table's own, or those of --by.

    Args:
        headings, cells: The other columns of the user's table, and each file's cells in them.
    """

    def __init__(
        self,
        paths: Sequence[str],
        headings: Sequence[str],
        cells: Sequence[Sequence[str]],
        by: str | None,
    ) -> None:
        self._headings, self._cells, self._is_grouped = [*headings], cells, bool(by)
        if not by:
            return
        columns, wanted = {}, find_group_columns(by, headings)
        for each in wanted:
            if isinstance(each, int):
                columns[headings[each]] = [row[each] for row in cells]
                if "" in columns[headings[each]]:
                    path = paths[columns[headings[each]].index("")]
                    raise InputError(f"The row of {path} has no {headings[each]}; fill it in.")
            else:
                columns |= read_wells(paths) if each == "well" else {"folder": list_folders(paths)}
        self._headings, self._cells = [*columns], [*zip(*columns.values(), strict=True)]

    def make_table(
        self,
        columns: Sequence[str],
        predictions: Iterable[tuple[int, FramePrediction | Unreadable]],
        has_frames: bool,
    ) -> Table:
        """Each prediction comes with the number of its file. `columns` are the task's."""
        frame = ["frame"] if has_frames else []
        if not self._is_grouped:
            own = [columns[0], *frame, *columns[1:]]
            return Table([*self._rename(own), *own], self._list_rows(predictions, has_frames))
        summaries, errors = Summaries(), list[Row | Unreadable]()
        for number, prediction in predictions:
            if isinstance(prediction, Unreadable):
                errors.append(prediction)
            elif has_frames:  # The same cells in ten frames are not ten times as many.
                summaries.add([*self._cells[number], prediction.frame], prediction.summands)
            else:
                summaries.add([*self._cells[number]], prediction.summands)
        own = [*frame, *summaries.columns]
        return Table(
            [*self._rename(own), *own], iter([*errors, *map(_to_row, summaries.list_rows())])
        )

    def _list_rows(
        self, predictions: Iterable[tuple[int, FramePrediction | Unreadable]], has_frames: bool
    ) -> Iterator[Row | Unreadable]:
        for number, prediction in predictions:
            if isinstance(prediction, Unreadable):
                yield prediction
            else:
                given = self._cells[number] if self._headings else ()
                frame = [prediction.frame] if has_frames else []
                yield _to_row([*given, prediction.path, *frame, *prediction.cells])

    def _rename(self, own: Sequence[str]) -> list[str]:
        """A table's `label` must not be taken for the model's."""
        taken = {*map(to_heading_key, own)}
        return [f"given_{x}" if to_heading_key(x) in taken else x for x in self._headings]


def _to_row(cells: Iterable[Cell]) -> Row:
    """Writes an empty cell as "", and a mark as 1 or 0."""
    return tuple("" if x is None else int(x) if isinstance(x, bool) else x for x in cells)
