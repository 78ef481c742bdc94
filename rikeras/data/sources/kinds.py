"""Reads a source into the parts that it has: "train", and perhaps "validation" and "test"."""

import os
import zipfile
import zlib
from importlib import resources
from pathlib import Path

import numpy as np

from rikeras.base.arguments import InputError
from rikeras.data.options import SAMPLE
from rikeras.data.parts import Part, checked_images, checked_part
from rikeras.data.sources.folders import list_folders, list_loose_images
from rikeras.data.sources.listing import Listing, is_image
from rikeras.data.sources.loading import Loader
from rikeras.data.sources.tables import TABLE_SUFFIXES, Columns, list_table
from rikeras.data.store import Images

TFDS_PREFIX = "tfds:"
WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")


def is_path(source: str) -> bool:
    return source != SAMPLE and not source.startswith(TFDS_PREFIX)


def is_table(source: str) -> bool:
    return os.path.isfile(source) and source.lower().endswith(TABLE_SUFFIXES)


def read_source(
    source: str,
    tfds_dir: str | None = None,
    loader: Loader | None = None,
    columns: Columns | None = None,
) -> dict[str, Part]:
    """`loader` decodes image files, and `columns` names those of a CSV."""
    if listing := list_files(source, columns or Columns()):
        return (loader or Loader()).load(listing)
    if source == SAMPLE:
        return _read_sample()
    if source.startswith(TFDS_PREFIX):
        return _read_tfds(source.removeprefix(TFDS_PREFIX), tfds_dir)
    return _read_npz(Path(source))


def list_files(source: str, columns: Columns) -> Listing | None:
    """None for a source of arrays."""
    path = Path(source)
    if is_path(source) and not path.exists():
        raise InputError(
            f"{source} does not exist; give a folder, a CSV, an .npz file, 'sample' or 'tfds:NAME'."
        )
    if path.is_file() and path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise InputError(f"{source} is a workbook; save its sheet of labels as 'CSV UTF-8'.")
    if path.is_file() and is_image(path):
        raise InputError(f"{source} is one image; give a folder of class folders, or a CSV.")
    if is_table(source):
        return list_table(path, columns)
    if columns != Columns():
        raise InputError(f"Only a CSV has columns to name, and {source} is not one.")
    return list_folders(path) if is_path(source) and path.is_dir() else None


def read_unlabelled(source: str, loader: Loader | None = None) -> Images:
    """The images under a folder, or an .npz file's `x_train` or only array."""
    path = Path(source)
    if not path.exists():
        raise InputError(f"{source} does not exist; give a folder of images or an .npz file.")
    if path.is_dir():
        return (loader or Loader()).load(list_loose_images(path))["train"].images
    with _open_npz(path) as file:
        name = file.files[0] if len(file.files) == 1 else "x_train"
        return checked_images(_array(file, name, path), f"{name} in {path}")


def _read_sample() -> dict[str, Part]:
    with (resources.files("rikeras.data") / "sample.npz").open("rb") as file:
        arrays = np.load(file)
        return {"train": checked_part(arrays["images"], arrays["labels"], "images", "labels")}


def _read_npz(path: Path) -> dict[str, Part]:
    with _open_npz(path) as file:
        names = {part: (f"x_{part}", f"y_{part}") for part in ("train", "test")}
        return {
            part: checked_part(_array(file, x, path), _array(file, y, path), x, y)
            for part, (x, y) in names.items()
        }


def _open_npz(path: Path) -> np.lib.npyio.NpzFile:
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not a whole .npz file, such as np.savez writes.")
    return np.load(path)


def _array(file: np.lib.npyio.NpzFile, name: str, path: Path) -> np.ndarray:
    keys = [name] if name in file else [key for key in file if key.lower() == name]
    if len(keys) != 1:
        raise InputError(f"{path} needs one array named {name}, but holds: {', '.join(file)}.")
    try:
        return np.asarray(file[keys[0]])
    except (ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{name} in {path} is damaged, or is not a plain array of one shape ({error})."
        ) from error


def _read_tfds(name: str, data_dir: str | None) -> dict[str, Part]:
    import tensorflow_datasets as tfds  # Slow to import, and most runs do without it.

    try:
        splits, info = tfds.load(name, data_dir=data_dir, with_info=True)
    except Exception as error:  # TFDS's errors for names and downloads share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"tfds:{name} could not be loaded: {cause}") from error
    image_key, label_key = info.supervised_keys or ("image", "label")
    if "train" not in splits or not {image_key, label_key} <= set(info.features.keys()):
        raise InputError(f"tfds:{name} needs a train split with images and labels.")
    class_names = getattr(info.features[label_key], "names", None)

    parts = {}
    for split in ("train", "validation", "test"):
        rows = tfds.as_numpy(splits[split]) if split in splits else ()
        pairs = [(row[image_key], row[label_key]) for row in rows]
        labels = np.array([label for _, label in pairs])
        if not pairs or (class_names and (labels < 0).all()):  # TFDS marks withheld labels -1.
            continue
        if len({np.shape(image) for image, _ in pairs}) > 1:
            raise InputError(f"The images of tfds:{name} differ in size; they need one size.")
        if class_names and class_names != [str(number) for number in range(len(class_names))]:
            labels = np.array(class_names)[labels]
        images = np.stack([image for image, _ in pairs])
        parts[split] = checked_part(images, labels, f"{split}/{image_key}", f"{split}/{label_key}")
    return parts
