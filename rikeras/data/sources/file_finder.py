"""Finds the files that a table names, as another computer may have written their paths."""

import functools
import glob
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import TypeVar

from rikeras.base.arguments import InputError
from rikeras.data.sources.joining import map_to_stacks
from rikeras.data.sources.listing import is_image, list_children, walk_files
from rikeras.data.sources.split_names import parse_split_name
from rikeras.io.band_files import list_band_files
from rikeras.io.names import to_label_key, to_name_key

T = TypeVar("T")


class FileFinder:
    """Resolves a table's paths to files.

    `paths` are all that the table names. They may lack their suffixes. `images` is a folder or a
    pattern that says where the files are. Those in `output_dir` are an earlier command's maps.
    """

    def __init__(
        self,
        table: Path,
        paths: Sequence[str],
        images: str | None = None,
        output_dir: str | None = None,
    ) -> None:
        self._folder, self._paths, self._split = table.parent, paths, parse_split_name(table.stem)
        if "test" in table.stem.lower() and self._split == "train":
            self._split = None  # As in train_test.csv.
        self._get_index = functools.cache(self._index_folder)
        self._follow_written = functools.cache(self._follow_written_once)
        absolute = [path.parts[:-1] for path in map(PureWindowsPath, paths) if path.anchor]
        # Only the folders that all share may have moved; the rest tell equal names apart.
        self._shared_depth = max(1, len(os.path.commonprefix(absolute)))  # noqa: RUF071
        self._matched: set[Path] = set()
        self._images_by_key: dict[str, list[Path]] = defaultdict(list)
        are_names = all(len(PureWindowsPath(path).parts) == 1 for path in paths)
        self._is_confined, files = (
            bool(images),
            list_matches(images, self._folder, output_dir) if images else [],
        )
        if (
            not images
            and are_names
            and 2 * sum(map(bool, map(self._follow_written, paths))) < len(paths)
        ):
            files = [*filter(is_image, walk_files(self._folder))]
            if self._split == "train":  # A test image may have the id of a missing training image.
                files = [path for path in files if "test" not in self._list_splits_above(path)]
        for path in dict.fromkeys([*files, *map_to_stacks(files).values()]):
            for key in _make_keys(path.name):
                self._images_by_key[key].append(path)

    def find(self, written: str, label: str, split: str | None = None) -> Path:
        """Returns the file for a path as `written`, or else where it was looked for."""
        if path := self._follow_written(written):
            return path
        name = PureWindowsPath(written).name if self._is_confined else written
        if not (candidates := _look_up(self._images_by_key, name)):
            is_absolute = PureWindowsPath(written).anchor
            return Path(written if is_absolute else os.path.normpath(self._folder / written))
        candidates = [
            path for path in candidates if to_name_key(path.parent.name) == to_name_key(label)
        ] or candidates
        split = split or self._split or "train"  # Kaggle's test images have no labels.
        candidates = [
            path for path in candidates if split in self._list_splits_above(path)
        ] or candidates
        if len(candidates) > 1:
            raise InputError(
                f"{written} could be {candidates[0]} or {candidates[1]}; add its folder and its "
                "suffix, or give --images."
            )
        self._matched.add(candidates[0])
        return candidates[0]

    def _list_splits_above(self, path: Path) -> list[str | None]:
        return [*map(parse_split_name, path.parts[len(self._folder.parts) : -1])]

    def count_unlisted(self) -> dict[str, str]:
        """Counts the images that lie beside the named ones, as a `Listing.left_out`."""
        named = {path for path in map(self._follow_written, self._paths) if path} | self._matched
        named |= {band.path for path in named for band in list_band_files(path)}
        others = {
            folder: sum(is_image(path) and path not in named for path in list_children(folder))
            for folder in sorted({path.parent for path in named})
            if os.access(folder, os.R_OK)
        }
        return {
            f"{count:,} of the images in {folder},": "which no row names"
            for folder, count in others.items()
            if count
        }

    def _follow_written_once(self, written: str) -> Path | None:
        if self._is_confined:
            return None
        plain = Path(os.path.normpath(self._folder / written))
        if os.path.isfile(plain):
            return plain
        path = PureWindowsPath(written)
        starts = range(1, self._shared_depth + 1) if path.anchor else [0]
        return next(filter(None, (self._follow(path.parts[start:]) for start in starts)), None)

    def _follow(self, segments: tuple[str, ...]) -> Path | None:
        path = self._folder
        for segment in segments:
            names = (
                [segment]
                if os.path.exists(path / segment)
                else _look_up(self._get_index(path), segment)
            )
            if not names or len(names) > 1:
                return None
            path /= names[0]
        return Path(os.path.normpath(path)) if os.path.isfile(path) else None

    @staticmethod
    def _index_folder(folder: Path) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in os.listdir(folder) if folder.is_dir() else ():
            for key in _make_keys(name):
                names.setdefault(key, []).append(name)
        return names


def list_matches(pattern: str, folder: Path, output_dir: str | None) -> list[Path]:
    """A pattern is tried from the working folder, and then from the table's."""
    relative = os.path.relpath(pattern) if os.path.isabs(pattern) else pattern
    for each in (pattern, os.path.join(glob.escape(str(folder)), relative)):
        if os.path.isdir(each):
            matches = [*walk_files(Path(each))]
        else:
            matches = [*map(Path, sorted(glob.glob(each, recursive=True)))]
        if files := [*filter(is_image, matches)]:
            outputs = Path(output_dir).absolute() if output_dir else None
            return [x for x in files if outputs not in x.absolute().parents] or files
    raise InputError(f"--images={pattern} matches no image.")


def _make_keys(name: str) -> list[str]:
    """Returns a name's lookup keys; for an image, also its stem, as text and as a number."""
    if not is_image(name):
        return [to_name_key(name)]
    stem = re.sub(r"(?i)\.ome$", "", os.path.splitext(name)[0])
    # A spreadsheet turns 00007 into 7.
    return [to_name_key(name), f"/{to_name_key(stem)}", f"#/{to_label_key(stem)}"]


def _look_up(index: Mapping[str, list[T]], written: str) -> list[T]:
    keys = to_name_key(written), f"/{to_name_key(written)}", f"#/{to_label_key(written)}"
    return next(filter(None, map(index.get, keys)), [])
