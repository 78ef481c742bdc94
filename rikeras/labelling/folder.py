"""The images that are to be labelled, and the folder that gets their labels."""

import dataclasses
import hashlib
import json
import os
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from rikeras.base.arguments import InputError
from rikeras.base.files import write_text
from rikeras.config.commands import LabelConfig
from rikeras.data.sources.channels import refuse_channel_files
from rikeras.data.sources.joining import join_image_files
from rikeras.data.sources.labelled_folders import SETTINGS
from rikeras.data.sources.listing import is_image, walk_files
from rikeras.io.images import Reader
from rikeras.io.names import is_missing, make_printable, normalize_name, to_label_key

MAX_NAME_LENGTH, MAX_CLASSES = 80, 200


@dataclasses.dataclass(frozen=True)
class Settings:
    """What labelling.json holds beside the labels: the images' folder, every class, and skips."""

    data: str = ""
    classes: Sequence[str] = ()
    skipped: Sequence[str] = ()


class LabelFolder:
    """The images that are to be labelled, and the folder that gets their labels.

    Attributes:
        images: Absolute paths, in an order that is random, and the same at every start.
    """

    def __init__(self, config: LabelConfig) -> None:
        self.config, self.reader = config, Reader.from_config(config)
        self.data = Path(os.path.abspath(config.data or ""))
        self.path = Path(os.path.abspath(config.output_dir or ""))
        if not self.data.exists():
            raise InputError(f"{config.data} does not exist; give a folder of images.")
        files = [*filter(is_image, walk_files(self.data) if self.data.is_dir() else [self.data])]
        if self.data in self.path.parents:
            files = [x for x in files if not str(x).startswith(f"{self.path}{os.sep}")]
        if not files:
            raise InputError(f"{config.data} holds no images.")
        if odd := next(
            (x for x in files if os.fsencode(x).decode(errors="replace") != str(x)), None
        ):
            raise InputError(f"The name {make_printable(odd)} is not UTF-8 text; rename the file.")
        self.images = sorted(join_image_files(files), key=self._hash_name)
        refuse_channel_files(self.images)
        self._earlier_data = self.read_settings().data

    @property
    def train_command(self) -> str:
        flags = {"data": self.path, "pages": self.config.pages, "no_data": self.config.no_data}
        words = [f"--{name}={value}" for name, value in flags.items() if value is not None]
        return make_printable(shlex.join(["rikeras", "train", *words]))

    def name_image(self, path: Path) -> str:
        name = str(path).removeprefix(f"{self.data}{os.sep}")
        return make_printable(path.name if name == str(path) else name)

    def follow_move(self, path: Path) -> Path:
        """Finds a labelled image again, if the images' folder has moved since it was labelled."""
        if self._earlier_data and path.is_relative_to(self._earlier_data) and not path.exists():
            moved = self.data / path.relative_to(self._earlier_data)
            return moved if moved.exists() else path
        return path

    def read_settings(self) -> Settings:
        if not (path := self.path / SETTINGS).exists():
            return Settings()
        try:
            return Settings(**json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged. Delete it; it holds no labels.") from error

    def write_settings(self, classes: Sequence[str], skipped: Iterable[Path] = ()) -> None:
        settings = Settings(str(self.data), classes, sorted(map(str, skipped)))
        write_text(self.path / SETTINGS, json.dumps(vars(settings), indent=2) + "\n")

    def _hash_name(self, path: Path) -> bytes:
        return hashlib.sha256(os.fsencode(str(path).removeprefix(str(self.data)))).digest()


def check_class_name(name: str, classes: Sequence[str]) -> str:
    """Returns the name, tidied, or the class that it is another spelling of."""
    name = normalize_name(name)
    if is_missing(name):
        raise InputError(f"A class cannot be called {name!r}, which means no label.")
    if len(name) > MAX_NAME_LENGTH:
        raise InputError(f"A class's name may have at most {MAX_NAME_LENGTH} characters.")
    known = next((x for x in classes if to_label_key(x) == to_label_key(name)), None)
    if not known and len(classes) >= MAX_CLASSES:
        raise InputError(f"There may be at most {MAX_CLASSES} classes.")
    return known or name
