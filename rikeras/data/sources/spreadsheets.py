"""CSV files as spreadsheets save them and open them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from rikeras.base.arguments import InputError

SEPARATORS = ",;\t|"
ENCODING = "utf-8-sig"  # Without the byte-order mark, Excel garbles every script but Latin.
_FORMULA = re.compile(r"\s*[=+@-](?!\d+(\.\d+)?$)|\s*[=@]|[\t\r]")

Rows = list[tuple[int, list[str]]]


def readings(path: Path, errors: str = "strict") -> Iterator[Rows]:
    """The rows that hold something, with their line numbers, for each separator in turn."""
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
