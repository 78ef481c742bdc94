"""Pairs images with their masks, by name. An entry's label is the path of its mask."""

import contextlib
import dataclasses
import functools
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rikeras.base.arguments import InputError
from rikeras.data.reading.images import Reader, Unreadable
from rikeras.data.reading.masks import JPEG_NOISE
from rikeras.data.reading.scenes import Scene
from rikeras.data.sources.columns import Columns, find_sheet
from rikeras.data.sources.finding import Finder
from rikeras.data.sources.kinds import is_table
from rikeras.data.sources.listing import Entry, Listing, files_under, is_image
from rikeras.data.sources.names import PART_WORDS, listed, part_name, readable, tidy
from rikeras.data.sources.tables import list_table

MASK_WORD = re.compile(
    "(mask|label|lbl|annotation|annot|anno?|gt|(ground)?truth|seg|segm|segmentation(class)?|target"
    "|manual|trimap)s?"
)
IMAGE_WORD = re.compile(
    "(image|img|im|jpegimage|photo|picture|frame|raw|input|original|scene|rgb|sat)s?"
)
PART_WORD = re.compile("|".join(PART_WORDS.values()))
FILLER = re.compile("ground|st|nd|rd|dir|folder|binary|set")
OF_SOMETHING = re.compile(r"(?!(no|non|not|with|without) )\D+ (masks|labels|annotations)")
FILES_SAMPLED = 3
MASK_HEADINGS = ("mask", "maskpath", "maskfile", "maskfilename", "annotation", "segmentation", "gt")


class Named(NamedTuple):
    """What a file's path says. `role` is the folder, or the word, that marks it as a mask."""

    path: Path
    part: str | None
    folders: tuple[Any, ...]
    stem: str
    core: tuple[Any, ...]
    role: str


def has_masks(source: str, columns: Columns) -> bool:
    if is_table(source):
        return _mask_columns(Path(source), columns) is not None
    files = _named(Path(source)) if os.path.isdir(source) else []
    images = [each for each in files if not each.role]
    if len(images) in (0, len(files)):
        return False
    masks = [each for each in files if each.role]
    folders = {each.path.parent.name for each in images}
    if any(MASK_WORD.fullmatch(word) for name in folders for word in _words(name)):
        return False  # As in mask/ beside no_mask/.
    cores = {each.core for each in masks}
    are_paired = 2 * sum(each.core in cores for each in images) > len(images)
    is_named = all(_is(IMAGE_WORD, name) for name in folders)
    return (are_paired or is_named) and all(_may_be_mask(x.path) for x in masks[:FILES_SAMPLED])


def _may_be_mask(path: Path) -> bool:
    """A mask is mostly flat, and a photo in a class that is called "label" is not."""
    try:
        mask = Scene(path, Reader(), is_mask=True)
        pixels = mask.read(mask.bands()[0]).data.astype(float)
    except Unreadable:
        return True  # Training will say what is wrong with it.
    return bool(np.mean(np.abs(np.diff(pixels, axis=1)) <= JPEG_NOISE * mask.is_lossy) > 0.5)


def list_pairs(source: str, masks: str | None, columns: Columns) -> Listing:
    root, listing = Path(source), Listing()
    if not root.exists():
        raise InputError(f"{source} does not exist; masks need image files, or a table of them.")
    if is_table(source) and not masks:
        return _from_table(root, columns)
    if columns != Columns():
        raise InputError("Only a table with both paths has columns to name.")
    if root.is_file() and masks and os.path.isfile(masks):
        return Listing([Entry(root, masks)])
    images, found = _images_and_masks(root, masks, listing)
    index: dict[tuple[Any, ...], list[Path]] = defaultdict(list)
    for mask in found:
        for key in _keys(mask):
            index[key].append(mask.path)
    for image in images:
        keys = [*_keys(image), *_keys(image._replace(part=None))]
        paths = next(filter(None, map(index.get, keys)), [])
        if len({path.parent for path in paths}) > 1:  # They belong to other folders' images.
            paths = []
        if len(paths) > 1:
            raise InputError(
                f"The mask of {image.path} could be {paths[0]} or {paths[1]}; keep one."
            )
        if paths:
            listing.entries.append(Entry(image.path, str(paths[0]), image.part or "train"))
        else:
            listing.left_out[str(image.path)] = "has no mask"
    _settle_shared_masks(listing)
    if not listing.entries:
        raise InputError(
            f"No image in {root} has a mask of its name. The images are "
            f"{listed((x.path.name for x in images), 3) or 'missing'}, and the masks are "
            f"{listed((x.path.name for x in found), 3) or 'missing; give --masks'}. "
            "If the folders are classes, give --task=classify."
        )
    used = {entry.label for entry in listing.entries}
    listing.left_out |= {
        str(x.path): "is a mask with no image" for x in found if str(x.path) not in used
    }
    if lacking := len(images) - len(listing.entries):
        listing.warnings.append(
            f"{lacking:,} of the {len(images):,} images have no mask, and are left out."
        )
    return listing


def _settle_shared_masks(listing: Listing) -> None:
    """A loose match gives way to the image in the mask's own place."""
    claims = defaultdict(list)
    for entry in listing.entries:
        claims[entry.label].append(entry)
    for mask, entries in claims.items():
        if len(entries) > 1:
            closeness = [(x.path.stem == Path(mask).stem, _shared(x.path, mask)) for x in entries]
            if closeness.count(max(closeness)) > 1:
                raise InputError(
                    f"{mask} could be the mask of {entries[0].path} or of {entries[1].path}."
                )
            entries.pop(closeness.index(max(closeness)))
            listing.left_out |= {str(entry.path): "has no mask" for entry in entries}
    listing.entries = [x for x in listing.entries if str(x.path) not in listing.left_out]


def _shared(image: Path, mask: str) -> int:
    return len({*image.absolute().parents} & {*Path(mask).absolute().parents})


def _images_and_masks(
    root: Path, masks: str | None, listing: Listing
) -> tuple[list[Named], list[Named]]:
    """--masks is a file, a folder, or the name of a folder that each part has."""
    place, top = (Path(os.path.abspath(each)) for each in (masks or root, root))
    is_within = place != top and (not place.exists() or top in place.parents)
    chosen = place.name if masks and is_within and not place.is_file() else None
    files = _named(root, chosen, listing)
    images = [each for each in files if not each.role]
    if any(_is(IMAGE_WORD, name) for each in images for name in _folders(each.path, root)):
        others = [
            x for x in images if not any(_is(IMAGE_WORD, name) for name in _folders(x.path, root))
        ]
        listing.left_out |= {
            str(each.path): "is in no folder of images or masks" for each in others
        }
        images = [each for each in images if str(each.path) not in listing.left_out]
    if chosen:
        if not (found := [each for each in files if each.role == "*"]):
            raise InputError(f"--masks={masks} does not exist, or holds no image.")
        return images, found
    if masks and place != top:
        return images or files, _named(place, None, listing)
    found = [each for each in files if each.role]
    roles = {each.role for each in found if each.part in (None, "train")}
    if len(folders := sorted(role[:-1] for role in roles if role.endswith("/"))) > 1:
        names = {x for each in found for x in _folders(each.path, root) if _role(x) in folders}
        raise InputError(
            f"In {root}, the masks could be in {' or '.join(map(readable, sorted(names)))}. Give "
            "the right one as --masks."
        )
    return images, [x for x in found if x.role in roles] if folders else found


def _named(root: Path, chosen: str | None = None, listing: Listing | None = None) -> list[Named]:
    paths = (
        [root] if root.is_file() else listing.images_under(root) if listing else files_under(root)
    )
    return [_read_name(path, _folders(path, root), chosen) for path in paths if is_image(path)]


def _folders(path: Path, root: Path) -> tuple[str, ...]:
    return path.relative_to(root).parts[:-1]


def _read_name(path: Path, folders: Sequence[str], chosen: str | None) -> Named:
    marks = [name for name in folders if name == chosen or _is(MASK_WORD, name)]
    words = _words(path.stem)
    ends = [word for word in (words[-1:] + words[:1]) if MASK_WORD.fullmatch(word)]
    is_image_folder = any(_is(IMAGE_WORD, name) for name in folders)
    ends = ends if not is_image_folder else ends[: len(words) > 1 and ends[:1] == words[-1:]]
    role = "*" if chosen in marks else f"{_role(marks[0])}/" if marks else "".join(ends[:1])
    plain = (_core(name) for name in folders if name not in marks)
    part = next(filter(None, map(part_name, folders)), None)
    return Named(
        path, part, tuple(filter(None, plain)), tidy(path.stem).lower(), _core(path.stem), role
    )


def _keys(file: Named) -> list[tuple[Any, ...]]:
    """From the strictest to the loosest."""
    return [(file.part, x, name) for x in (file.folders, None) for name in (file.stem, file.core)]


@functools.lru_cache(4096)
def _words(name: str) -> list[str]:
    name = re.sub(r"(?i)(?<=manual)\d\b|(?<=_)1stho$", "", tidy(name))
    return re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=Mask|Label|Image)", " ", name).lower())


def _core(name: str) -> tuple[Any, ...]:
    """Less the words that say only what a file is."""
    kinds = MASK_WORD, IMAGE_WORD, PART_WORD
    words = (word for word in _words(name) if not any(kind.fullmatch(word) for kind in kinds))
    return tuple(word.lstrip("0") if word.isdecimal() else word for word in words)


def _role(folder: str) -> str:
    return " ".join(word for word in _words(folder) if not PART_WORD.fullmatch(word))


@functools.lru_cache(4096)
def _is(kind: re.Pattern[str], folder: str) -> bool:
    """As train_masks and 1st_manual are masks, but no_mask and label_3 are classes."""
    words = re.sub(r"^\d (st|nd|rd)\b", "", _role(folder)).split()
    words = [word for word in words if not FILLER.fullmatch(word)]
    is_plural = kind is MASK_WORD and OF_SOMETHING.fullmatch(" ".join(words))
    return bool(is_plural or (words and all(map(kind.fullmatch, words))))


def _mask_columns(table: Path, columns: Columns) -> Columns | None:
    """None if the table's labels are no files."""
    for label in (columns.label,) if columns.label else (None, *MASK_HEADINGS):
        with contextlib.suppress(InputError):
            sheet = find_sheet(table, tried := dataclasses.replace(columns, label=label))
            cells = sheet.column(sheet.places["label"]) if "label" in sheet.places else []
            return tried if 2 * sum(map(is_image, cells)) > len([*filter(None, cells)]) else None
    return None


def _from_table(table: Path, columns: Columns) -> Listing:
    tries = (
        _mask_columns(table, dataclasses.replace(columns, label=x))
        for x in (columns.label, *MASK_HEADINGS)
    )
    if not (found := next(filter(None, tries), None)):
        raise InputError(
            f"{table} needs a column of the masks' files; name it with --label_column."
        )
    listing = list_table(table, found)
    finder = Finder(table, [entry.label for entry in listing.entries])
    listing.entries = [
        x._replace(label=str(finder.find(x.label, "masks", x.part))) for x in listing.entries
    ]
    return listing
