"""Reads the wells of a plate from the names of files and folders."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rikeras.base.arguments import InputError
from rikeras.io.band_files import SEPARATORS
from rikeras.io.names import make_printable

WELL = re.compile(r"(?i)(?<![^\W_])(?P<row>[a-p]) ?-? ?(?P<column>\d\d?)(?=$|[\W_]|f\d)")
OPERA_WELL = re.compile(r"r(\d\d)c(\d\d)(?=f\d)")
SITE_LETTERS = "cfp"  # With one digit, these more likely number a channel, a field or a position.


def read_wells(paths: Sequence[str]) -> dict[str, list[str]]:
    """Returns the column `well`, after `folder` or `plate` if one well is found in several.

    The plate is whatever comes before the well in a name.
    """
    found = [_read_well(Path(path)) for path in paths]
    if len(rows := {well.row for well in found}) == 1 and rows <= {*SITE_LETTERS}:
        raise _refuse_name(paths[0])
    wells = [*map(_format_well, found)]
    columns, keys = {}, wells
    for name, values in (("folder", list_folders(paths)), ("plate", [x.plate for x in found])):
        finer = [f"{key}/{value}" for key, value in zip(keys, values, strict=True)]
        if len(set(finer)) > len(set(keys)):
            columns[name], keys = values, finer
    return columns | {"well": wells}


def find_images_of_wells(wells: Sequence[str], images: Sequence[Path]) -> list[list[Path]]:
    """Returns the images of each well of one plate. `WELL` must match each of `wells` whole."""
    images = [image for image in images if _names_a_well(image)]
    columns = read_wells([*map(str, images)])
    if len(columns) > 1:
        raise InputError("A table of wells is for one plate, so give only its files as --images.")
    by_well = defaultdict(list)
    for well, image in zip(columns["well"], images, strict=True):
        by_well[well].append(image)
    names = [_format_well(_find_wells(well)[0]) for well in wells]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"The well {repeated[0]} has several rows. Give each plate its own table.")
    return [by_well[name] for name in names]


def list_folders(paths: Sequence[str]) -> list[str]:
    return [os.path.dirname(path) or "." for path in paths]


class _Well(NamedTuple):
    plate: str
    row: str  # In the case in which it is written.
    column: int


def _format_well(well: _Well) -> str:
    return f"{well.row.upper()}{well.column:02}"


def _read_well(path: Path) -> _Well:
    if match := OPERA_WELL.search(path.stem):
        row = chr(ord("A") + int(match[1]) - 1)
        return _Well(path.stem[: match.start()].strip(SEPARATORS), row, int(match[2]))
    own, above = _find_wells(path.stem), _find_wells(path.parent.name)
    is_in_doubt = all(well.row.lower() in SITE_LETTERS for well in own)
    wells = above if is_in_doubt and (not own or WELL.fullmatch(path.parent.name)) else own
    if len({(well.row.upper(), well.column) for well in wells}) != 1:
        raise _refuse_name(str(path))
    return wells[0]


def _names_a_well(path: Path) -> bool:
    """An overview of the plate, for one, does not."""
    return bool(
        OPERA_WELL.search(path.stem) or WELL.search(path.stem) or WELL.search(path.parent.name)
    )


def _find_wells(name: str) -> list[_Well]:
    matches = [*WELL.finditer(name)]
    likely = [x for x in matches if len(x["column"]) == 2 or x["row"].lower() not in SITE_LETTERS]
    likely = [x for x in likely if x["row"].isupper()] or likely or matches
    return [_Well(name[: x.start()].strip(SEPARATORS), x["row"], int(x["column"])) for x in likely]


def _refuse_name(path: str) -> InputError:
    return InputError(
        f"The name of {make_printable(path)} does not show one well, such as B07. Give a table "
        "with the columns path and well."
    )
