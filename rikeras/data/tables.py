"""Lists the files that a CSV of paths and labels names."""

import dataclasses
import functools
import os
import re
import unicodedata
from pathlib import Path, PureWindowsPath

from rikeras.arguments import InputError
from rikeras.data.listing import Entry, Listing, is_image, part_name
from rikeras.data.spreadsheets import Rows, readings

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


def list_table(table: Path, columns: Columns) -> Listing:
    places, header, rows = _find_table(table, columns)
    listing, finder = Listing(), _Finder(table.parent)
    seen: dict[Path, tuple[int, Entry]] = {}
    spellings: dict[str, str] = {}
    for line, cells in rows:
        if cells == header:
            continue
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
                    f"{where} has the label {entry.label!r}, but others have {usual!r}."
                )
            first_line, first = seen.setdefault(entry.path, (line, entry))
            if first != entry:
                raise InputError(f"{where} and line {first_line} disagree about {entry.path}.")
            if first_line != line:
                listing.left_out[where] = f"repeats line {first_line}"
    if not seen:
        raise InputError(f"{table} has no row with both a path and a label.")
    # In a folder's order, so that sorting the sheet does not change the split.
    listing.entries = sorted((entry for _, entry in seen.values()), key=lambda e: (e.label, e.path))
    return listing


def name_key(name: str) -> str:
    """The same for names that differ only in case, spacing or encoding, and for 3 and 3.0."""
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"^(-?\d+)\.0$", r"\1", key)


def _entry(row: dict[str, str], finder: "_Finder", where: str) -> Entry:
    if not (part := part_name(name_key(row.get("split", "train")))):
        raise InputError(f"{where} has the split {row['split']!r}, not train, val or test.")
    if "group" in row and NO_VALUE.fullmatch(row["group"]):
        raise InputError(f"{where} has no group; fill it in, or give --group_column={NO_COLUMN}.")
    label = unicodedata.normalize("NFC", row["label"])
    return Entry(finder.find(row["path"]), label, part, name_key(row.get("group", "")))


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


class _Finder:
    """Finds a file from its path as another computer may have written it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names = functools.cache(self._names_in)

    def find(self, written: str) -> Path:
        plain = Path(os.path.normpath(self._folder / written))
        if os.path.exists(plain):
            return plain
        path = PureWindowsPath(written)
        # An absolute path from elsewhere: the files may have moved here with the table.
        starts = range(1, len(path.parts)) if path.anchor else [0]
        tails = (self._follow(path.parts[start:]) for start in starts)
        return next(filter(None, tails), Path(written) if path.anchor else plain)

    def _follow(self, parts: tuple[str, ...]) -> Path | None:
        path = self._folder
        for part in parts:
            names = [part] if os.path.exists(path / part) else self._names(path).get(name_key(part))
            if not names or len(names) > 1:
                return None
            path /= names[0]
        return Path(os.path.normpath(path))

    @staticmethod
    def _names_in(folder: Path) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in os.listdir(folder) if folder.is_dir() else ():
            names.setdefault(name_key(name), []).append(name)
        return names
