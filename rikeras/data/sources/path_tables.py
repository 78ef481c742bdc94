"""Reads a table of images to predict, whose other columns are to be carried through."""

import posixpath
import re
from pathlib import Path
from typing import NamedTuple

from rikeras.base.arguments import InputError
from rikeras.config.commands import PredictConfig
from rikeras.data.sources.channels import holds_one_channel
from rikeras.data.sources.columns import HEADINGS, ID_HEADINGS, ROWS_ABOVE_HEADER, to_heading_key
from rikeras.data.sources.file_finder import FileFinder, list_matches
from rikeras.data.sources.joining import join_image_files, map_to_stacks
from rikeras.data.sources.listing import is_image, list_children
from rikeras.data.sources.wells import WELL, find_images_of_wells
from rikeras.io.band_files import list_band_files, parse_band_file
from rikeras.io.spreadsheets import Rows, read_candidate_tables, refuse_uncalculated
from rikeras.io.urls import is_url

PLATE_HEADING = re.compile("plate|barcode")


class PathTable(NamedTuple):
    """The other columns' headings, and each image's path or URL with its cells in them."""

    headings: list[str]
    rows: list[tuple[Path | str, list[str]]]


class _Layout(NamedTuple):
    header: list[str]
    path_position: int
    rows: Rows


def read_path_table(
    table: Path, config: PredictConfig, bands: int, base_url: str = ""
) -> PathTable:
    """The rows of one field's channels become one, with only the cells that they share.

    A row may also name a well, or one channel of a field that has the model's number of `bands`.
    `base_url` is the folder that the table was copied from.
    """
    path_column, images = config.path_column, config.images
    layouts = (_find_layout(rows, path_column) for rows in read_candidate_tables(table))
    # With a wrong separator, a whole line is one cell.
    if not (layout := max(filter(None, layouts), key=lambda x: len(x.header), default=None)):
        raise InputError(f"{table} needs a column {path_column or 'path'!r}; give --path_column.")
    header, position, rows = layout
    refuse_uncalculated(table, (cell for _, cells in rows for cell in cells))
    lines = []
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(f"{table}, line {line}, has more cells than the header.")
        cells = [*cells, *[""] * len(header)][: len(header)]
        if not cells[position]:
            raise InputError(f"{table}, line {line}, names no file.")
        lines.append(cells)
    if not lines:
        raise InputError(f"{table} has no rows.")
    # A bare id says something that the file's path does not.
    is_id = not any(is_image(cells[position]) for cells in lines)
    kept = [n for n, name in enumerate(header) if name or any(cells[n] for cells in lines)]
    kept = [n for n in kept if n != position or (is_id and to_heading_key(header[n]) != "path")]
    headings, written = [header[n] or f"column {n + 1}" for n in kept], [x[position] for x in lines]
    if base_url or all(map(is_url, written)):
        if is_id or images:
            raise InputError("A table of URLs must give each file's whole name.")
        found = (x if is_url(x) else posixpath.join(base_url, x) for x in written)
        rows_kept = ([cells[n] for n in kept] for cells in lines)
        return PathTable(headings, [*zip(found, rows_kept, strict=True)])
    finder = FileFinder(table, written, images, config.output_dir)
    paths = [finder.find(each, "", "test") for each in written]
    keys = [*map(to_heading_key, header)]
    if images and all(map(WELL.fullmatch, written)) and not all(map(_exists, paths)):
        _refuse_several_plates(table, keys, lines)
        fields = join_image_files(list_matches(images, table.parent, config.output_dir))
        by_well = zip(find_images_of_wells(written, fields), paths, lines, strict=True)
        rows_found = ((x, cells) for found, missing, cells in by_well for x in found or [missing])
        return PathTable(headings, [(x, [cells[n] for n in kept]) for x, cells in rows_found])
    if images and is_id and not path_column and "well" in keys and not any(map(_exists, paths)):
        # A plate map's `name` or `id` is then its compound's.
        return read_path_table(table, config.replace(path_column="well"), bands)
    stacks = map_to_stacks(paths)
    stacks |= _map_to_fields([path for path in paths if path not in stacks], bands)
    joined = dict[Path | int, tuple[Path | str, list[str]]]()
    for number, (path, line_cells) in enumerate(zip(paths, lines, strict=True)):
        own = [line_cells[n] for n in kept]
        _, shared = joined.setdefault(stacks.get(path, number), (stacks.get(path, path), own))
        shared[:] = [a if a == b else "" for a, b in zip(shared, own, strict=True)]
    return PathTable(headings, [*joined.values()])


def _refuse_several_plates(table: Path, keys: list[str], lines: list[list[str]]) -> None:
    for position, key in enumerate(keys):
        if PLATE_HEADING.search(key) and len({cells[position] for cells in lines}) > 1:
            raise InputError(f"{table} lists several plates. Give each plate its own table.")


def _exists(path: Path) -> bool:
    return path.is_file() or bool(list_band_files(path))


def _map_to_fields(paths: list[Path], bands: int) -> dict[Path, Path]:
    """Finds the field of each channel file that lacks the others, as in CellProfiler's tables."""
    folders = {path.parent for path in paths if bands > 1 and parse_band_file(path)}
    fields = map_to_stacks(
        [x for folder in folders if folder.is_dir() for x in list_children(folder)]
    )
    return {
        path: fields[path]
        for path in paths
        if path in fields
        and len(list_band_files(fields[path])) == bands
        and holds_one_channel(path, must_be_grey=True)
    }


def _find_layout(rows: Rows, path_column: str | None) -> _Layout | None:
    def find_heading(wanted: list[str]) -> _Layout | None:
        for number, (_, header) in enumerate(rows[:ROWS_ABOVE_HEADER]):
            keys = [*map(to_heading_key, header)]
            if key := next((each for each in wanted if each in keys), None):
                below = [row for row in rows[number + 1 :] if row[1] != header]
                return _Layout(header, keys.index(key), below)
        return None

    if path_column:
        return find_heading([to_heading_key(path_column)])
    if layout := find_heading(HEADINGS["path"].split()):
        return layout
    for number, (_, cells) in enumerate(rows[:ROWS_ABOVE_HEADER]):
        if (position := next((n for n, x in enumerate(cells) if is_image(x)), None)) is not None:
            above = rows[number - 1][1] if number else []
            header = above if len(above) >= len(cells) else [""] * len(cells)
            return _Layout(header, position, rows[number:])
    return find_heading([*ID_HEADINGS, "well"])
