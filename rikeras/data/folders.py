"""Class folders, with or without `train/`, `val/` and `test/` above them."""

import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from rikeras.arguments import InputError
from rikeras.data.images import SUFFIXES, read_image
from rikeras.data.parts import Part, checked_images, checked_part

PART_WORDS = {
    "train": {"train", "training"},
    "validation": {"val", "valid", "validation"},
    "test": {"test", "testing"},
}
MAX_FILES_NAMED = 10


def read_folders(root: Path) -> dict[str, Part]:
    folders = _subfolders(root)
    parts = {_part_name(folder): folder for folder in folders}
    # A class may be called "train" too, but it holds images and no classes.
    if "train" not in parts or not _subfolders(parts["train"]):
        if "train" in parts and len(parts) > 1 and None not in parts:
            raise InputError(f"{parts['train']} needs a folder for each class.")
        return {"train": _read_classes(root)}
    if None in parts or len(parts) < len(folders):
        raise InputError(
            f"Beside train/, {root} may hold one val/ and one test/, but it holds: "
            f"{', '.join(folder.name for folder in folders)}."
        )
    return {name: _read_classes(folder) for name, folder in parts.items() if name}


def _part_name(folder: Path) -> str | None:
    """Knows `Training` and `seg_test` too."""
    words = set(re.findall("[a-z]+", folder.name.lower()))
    return next((part for part, spellings in PART_WORDS.items() if words & spellings), None)


def _entries(folder: Path) -> list[Path]:
    """Leaves out what operating systems and editors put there."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.is_dir()]


def _image_files(folder: Path) -> Iterator[Path]:
    for path in _entries(folder):
        if path.is_dir():
            yield from _image_files(path)
        elif path.suffix.lower() in SUFFIXES:
            yield path


def _read_classes(root: Path) -> Part:
    labels = {path: folder.name for folder in _subfolders(root) for path in _image_files(folder)}
    if not labels:
        raise InputError(
            f"{root} needs a folder for each class, with {', '.join(SUFFIXES)} files in it."
        )
    for name in sorted({folder.name for folder in _subfolders(root)} - set(labels.values())):
        logging.getLogger(__name__).warning("%s holds no image, so it is left out.", root / name)
    return checked_part(_read_files(labels), np.array(list(labels.values())), str(root), str(root))


def read_loose_images(root: Path) -> np.ndarray:
    """Every image under a folder, at any depth."""
    if not (paths := list(_image_files(root))):
        raise InputError(f"{root} holds no {', '.join(SUFFIXES)} file.")
    return checked_images(_read_files(paths), str(root))


def _read_files(paths: Iterable[Path]) -> np.ndarray:
    images, problems = {}, []
    for path in paths:
        try:
            images[path] = read_image(path)
        except InputError as error:
            problems.append(str(error))
    if problems:
        named = " ".join(problems[:MAX_FILES_NAMED])
        raise InputError(f"{len(problems)} of the images cannot be used. {named}")
    return _stack(images)


def _stack(images: dict[Path, np.ndarray]) -> np.ndarray:
    """Grey images among colour ones are repeated across the channels."""
    model_path = max(images, key=lambda path: images[path].shape[-1])
    model = images[model_path]
    for path, image in images.items():
        if image.dtype != model.dtype or image.shape not in (model.shape, (*model.shape[:2], 1)):
            raise InputError(
                f"Images need one size and bit depth, but {path} is {image.shape} {image.dtype} "
                f"and {model_path} is {model.shape} {model.dtype}."
            )
    return np.stack([np.broadcast_to(image, model.shape) for image in images.values()])
