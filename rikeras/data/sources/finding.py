"""Finds the files that a table names, as another computer may have written their paths."""

import functools
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from rikeras.base.arguments import InputError
from rikeras.data.sources.listing import contents, files_under, is_image
from rikeras.data.sources.names import name_key


class Finder:
    """`folder` holds the table, and `paths` are all that it names."""

    def __init__(self, folder: Path, paths: Sequence[str]) -> None:
        self._folder, self._paths = folder, paths
        self._names = functools.cache(self._names_in)
        self._follow_written = functools.cache(self._follow_written_once)
        absolute = [path.parts[:-1] for path in map(PureWindowsPath, paths) if path.anchor]
        # Only the folders that all share may have moved; the rest tell equal names apart.
        self._shared = max(1, len(os.path.commonprefix(absolute)))  # noqa: RUF071
        self._below: dict[str, list[Path]] = defaultdict(list)
        are_names = all(len(PureWindowsPath(path).parts) == 1 for path in paths)
        if are_names and not any(map(self._follow_written, paths)):
            for path in filter(is_image, files_under(folder)):
                self._below[name_key(path.name)].append(path)

    def find(self, written: str, label: str) -> Path:
        """If there is no such file, the path at which it was looked for."""
        if path := self._follow_written(written):
            return path
        if not (found := self._below.get(name_key(written))):
            is_absolute = PureWindowsPath(written).anchor
            return Path(written if is_absolute else os.path.normpath(self._folder / written))
        likely = [path for path in found if name_key(path.parent.name) == name_key(label)] or found
        if len(likely) > 1:
            raise InputError(f"{written} could be {likely[0]} or {likely[1]}; add its folder.")
        return likely[0]

    def unlisted(self) -> dict[str, str]:
        """For a `Listing`: the images that lie beside the named ones."""
        named = {path for path in map(self._follow_written, self._paths) if path}
        named.update(*(self._below.get(name_key(written), ()) for written in self._paths))
        others = {
            folder: sum(is_image(path) and path not in named for path in contents(folder))
            for folder in sorted({path.parent for path in named})
            if os.access(folder, os.R_OK)
        }
        return {
            f"{count:,} of the images in {folder},": "which no row names"
            for folder, count in others.items()
            if count
        }

    def _follow_written_once(self, written: str) -> Path | None:
        plain = Path(os.path.normpath(self._folder / written))
        if os.path.exists(plain):
            return plain
        path = PureWindowsPath(written)
        starts = range(1, self._shared + 1) if path.anchor else [0]
        return next(filter(None, (self._follow(path.parts[start:]) for start in starts)), None)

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
