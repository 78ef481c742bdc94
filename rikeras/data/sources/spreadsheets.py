"""Workbooks, and CSV files as spreadsheets save them and open them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from rikeras.base.arguments import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
SEPARATORS = ",;\t|"
ENCODING = "utf-8-sig"  # Without the byte-order mark, Excel garbles every script but Latin.
_FORMULA = re.compile(r"\s*[=+@-](?!\d+(\.\d+)?$)|\s*[=@]|[\t\r]")

Rows = list[tuple[int, list[str]]]


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in WORKBOOK_SUFFIXES


def readings(path: Path, errors: str = "strict") -> Iterator[Rows]:
    """The rows that hold something, with their line numbers, for each sheet or separator."""
    if is_workbook(path):
        yield from _sheets(path)
        return
    try:
        text = path.read_text(ENCODING, errors)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'.") from error
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [_from_cell(cell) for cell in row]) for row in reader]
        except csv.Error as error:
            raise InputError(
                f"{path}, line {reader.line_num}, is not CSV ({error}); is a quote left open?"
            ) from error
        yield [(line, cells) for line, cells in rows if any(cells)]


def _sheets(path: Path) -> Iterator[Rows]:
    import openpyxl  # Slow to import, and most runs do without it.

    try:
        book = openpyxl.load_workbook(path, data_only=True)
    except Exception as error:  # Its errors for damaged files share no base class.
        raise InputError(f"{path} cannot be read as a workbook ({error}).") from error
    for sheet in book.worksheets:
        for span in [*sheet.merged_cells.ranges]:  # A label merged over rows is each row's.
            sheet.unmerge_cells(span.coord)
            for row in range(span.min_row, span.max_row + 1):
                sheet.cell(row, span.min_col, sheet.cell(span.min_row, span.min_col).value)
        texts = (["" if x is None else str(x).strip() for x in row] for row in sheet.values)
        rows = [(line, cells) for line, cells in enumerate(texts, 1) if any(cells)]
        used = [
            n for n, column in enumerate(zip(*(c for _, c in rows), strict=True)) if any(column)
        ]
        yield [(line, [cells[n] for n in used]) for line, cells in rows]


def write_row(file: TextIO, cells: Sequence[str | float]) -> None:
    # A spreadsheet set to another separator would otherwise start a cell inside a name.
    is_risky = set("".join(map(str, cells))) & set(";\t\r")
    quoting: Any = csv.QUOTE_NONNUMERIC if is_risky else csv.QUOTE_MINIMAL
    csv.writer(file, lineterminator="\n", quoting=quoting).writerow(cells)


def text_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def path_cell(path: str) -> str:
    """The same for a path, which still leads to its file."""
    return f"./{path}" if _FORMULA.match(path) else path


def _from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell.strip()
