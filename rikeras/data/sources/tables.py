"""Lists the files that a CSV of paths and labels names."""

import dataclasses
import re
import unicodedata
from pathlib import Path
from typing import Any

from rikeras.base.arguments import InputError
from rikeras.data.sources.finding import Finder
from rikeras.data.sources.listing import Entry, Listing, is_image, part_name
from rikeras.data.sources.names import name_key
from rikeras.data.sources.spreadsheets import Rows, readings

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
NO_COLUMN = "none"
# The headings that each column is known by. The first wins over the others.
HEADINGS = {
    "path": "path file filename filepath image imagepath imagefile imagename img photo picture",
    "label": "label class classname classlabel labelname category target",
    "group": "group groupid patient patientid scene sceneid",
    "split": "split part set subset",
}
# An empty cell, as R, pandas and databases write one, or a spreadsheet's error.
NO_VALUE = re.compile(r"|NA|#?N/A|NaN|nan|NULL|#[A-Z]+(/0)?[!?]")
ROWS_ABOVE_HEADER = 50


@dataclasses.dataclass(frozen=True)
class Columns:
    """The headings that the user named."""

    path: str | None = None
    label: str | None = None
    group: str | None = None

    @classmethod
    def of(cls, config: Any) -> "Columns":
        return cls(config.path_column, config.label_column, config.group_column)


def list_table(table: Path, columns: Columns) -> Listing:
    places, header, rows = _find_table(table, columns)
    rows = [(line, cells) for line, cells in rows if cells != header]

    def column(name: str) -> list[str]:
        return [cell for _, cells in rows for cell in cells[places[name] :][:1] if cell]

    # "Part" or "Set" may be about something else.
    is_vague = "split" in places and name_key(header[places["split"]]) != "split"
    if is_vague and not any(map(part_name, column("split"))):
        del places["split"]
    listing, finder = Listing(), Finder(table.parent, column("path"))
    seen: dict[Path, tuple[int, Entry]] = {}
    spellings: dict[str, str] = {}
    for line, cells in rows:
        where = f"{table}, line {line},"
        if any(cells[len(header) :]):
            raise InputError(f"{where} has more cells than the header; quote a cell's separators.")
        row = {name: cells[place] if place < len(cells) else "" for name, place in places.items()}
        if "\n" in row["path"] + row["label"]:
            raise InputError(f"{where} has a line break in a cell; is a quote left open above?")
        if not row["path"]:
            listing.left_out[where] = "names no file"
        elif NO_VALUE.fullmatch(row["label"]):
            listing.left_out[row["path"]] = f"has no label in line {line}"
        else:
            entry = _entry(row, finder, where)
            if (usual := spellings.setdefault(name_key(entry.label), entry.label)) != entry.label:
                raise InputError(
                    f"{where} has the label {entry.label!r}, but others have {usual!r}. Spell them "
                    "alike or, if they are two classes, make them differ by more."
                )
            first_line, first = seen.setdefault(entry.path, (line, entry))
            if first != entry:
                raise InputError(f"{where} and line {first_line} disagree about {entry.path}.")
            if first_line != line:
                listing.left_out[where] = f"repeats line {first_line}"
    if not seen:
        raise InputError(f"{table} has no row with both a path and a label.")
    listing.left_out |= finder.unlisted()
    # In a folder's order, so that sorting the sheet does not change the split.
    listing.entries = sorted((entry for _, entry in seen.values()), key=lambda e: (e.label, e.path))
    return listing


def _entry(row: dict[str, str], finder: Finder, where: str) -> Entry:
    if not (part := part_name(name_key(row.get("split", "train")))):
        raise InputError(
            f"{where} has the split {row['split']!r}, not train, val or test. If that column "
            "means something else, rename it."
        )
    if "group" in row and NO_VALUE.fullmatch(row["group"]):
        raise InputError(f"{where} has no group; fill it in, or give --group_column={NO_COLUMN}.")
    label = unicodedata.normalize("NFC", row["label"])
    return Entry(finder.find(row["path"], label), label, part, name_key(row.get("group", "")))


def _find_table(table: Path, columns: Columns) -> tuple[dict[str, int], list[str], Rows]:
    """Each column's place, the header, and the rows below it."""
    tried = []
    for rows in readings(table):
        for number, (_, cells) in enumerate(rows[:ROWS_ABOVE_HEADER]):
            if all(_matches(name, cells, columns) for name in ("path", "label")):
                return _places(table, cells, columns), cells, rows[number + 1 :]
        tried.append(rows)
    for rows in tried if columns in (Columns(), Columns(group=NO_COLUMN)) else ():
        # Two columns need no known headings: one holds the images' names.
        start = next((n for n, (_, cells) in enumerate(rows) if any(map(is_image, cells))), None)
        if start is not None and [*map(is_image, rows[start][1])] in ([True, False], [False, True]):
            first = int(is_image(rows[start][1][1]))
            return {"path": first, "label": 1 - first}, ["", ""], rows[start:]
    raise InputError(
        f"{table} needs a header with the columns {columns.path or 'path'!r} and "
        f"{columns.label or 'label'!r}; --path_column and --label_column name others."
    )


def _matches(name: str, cells: list[str], columns: Columns) -> list[int]:
    def key(heading: str) -> str:
        return "".join(filter(str.isalnum, name_key(heading)))

    given, keys = getattr(columns, name, None), [*map(key, cells)]
    headings = [key(given)] if given else HEADINGS[name].split()
    headings = headings[:1] if headings[0] in keys else headings
    return [place for place, each in enumerate(keys) if each in headings]


def _places(table: Path, header: list[str], columns: Columns) -> dict[str, int]:
    places: dict[str, int] = {}
    for name in HEADINGS:
        given = getattr(columns, name, None)
        found = [place for place in _matches(name, header, columns) if place not in places.values()]
        if given == NO_COLUMN or not (found or given):
            continue
        if len(found) != 1:
            choice = "rename one" if name == "split" else f"give --{name}_column"
            raise InputError(
                f"{table} needs one {given or name} column, but has {header}; {choice}."
            )
        places[name] = found[0]
    return places
