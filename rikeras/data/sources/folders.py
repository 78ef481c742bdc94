"""Lists class folders, with or without `train/`, `val/` and `test/` above or within them."""

import re
from collections import Counter
from pathlib import Path

from rikeras.base.arguments import InputError
from rikeras.data.sources.columns import ROBOFLOW_TABLE, Columns
from rikeras.data.sources.listing import (
    Entry,
    Listing,
    contents,
    files_under,
    is_image,
    may_be_image,
    why_not_read,
)
from rikeras.data.sources.names import (
    are_parts,
    class_in_name,
    is_missing,
    label_key,
    likely_part,
    listed,
    part_name,
    readable,
)
from rikeras.data.sources.tables import TABLE_SUFFIXES, list_table

NO_CLASS = re.compile(r"(?i)(fold|split|batch|(data)?set)([ _-]*\d+|[ _-]+[a-z])")


def list_folders(root: Path, classes_in_names: bool = False) -> Listing:
    listing = Listing()
    inner = {folder: image_folders(folder) for folder in image_folders(root, listing)}
    parts = {part_name(folder.name): folder for folder in inner}
    likely = {likely_part(folder.name): folder for folder in inner}
    if _are_alike(inner) and None not in likely and len(likely) == len(inner):
        parts = likely
    # A class may be called "train" too, but it holds images and no classes.
    train = parts.get("train")
    if train and (inner[train] or classes_in_names or (train / ROBOFLOW_TABLE).exists()):
        if None in parts or len(parts) < len(inner):
            raise InputError(
                f"Beside {train.name}/, {root} may hold one val/ and one test/, but it holds: "
                f"{listed(folder.name for folder in inner)}."
            )
        for name, folder in parts.items():
            _add_part(folder, str(name), listing, classes_in_names)
    elif train and are_parts(folder.name for folder in inner):
        raise _no_classes(train, root)
    elif classes_in_names:
        _add_part(root, "train", listing := Listing(), classes_in_names)
    elif inner and None not in parts and len(parts) == len(inner) and all(inner.values()):
        raise InputError(f"{root} holds parts but no train/; give one of them instead.")
    elif _has_parts_within(inner):
        for folder in inner:
            for within in image_folders(folder, listing):
                _add_class(within, folder.name, str(part_name(within.name)), listing, root)
    else:
        listing.warnings += _doubts(root, inner)
        _add_part(root, "train", listing)
    return listing


def list_loose_images(root: Path) -> Listing:
    """Every image under a folder, at any depth."""
    listing = Listing()
    listing.entries += map(Entry, listing.images_under(root))
    if not listing.entries:
        raise InputError(f"{root} {_lacks_images(root)}.")
    return listing


def image_folders(root: Path, listing: Listing | None = None) -> list[Path]:
    """The subfolders that hold an image. The rest of `root` is recorded as left out."""
    folders = []
    for path in contents(root):
        if path.is_dir() and any(map(is_image, files_under(path, root))):
            folders.append(path)
        elif listing and path.is_dir():
            listing.left_out[str(path)] = reason = _lacks_images(path, root)
            if any(map(may_be_image, files_under(path, root))):
                listing.warnings.append(f"{readable(path)} is left out, as it {reason}.")
        elif listing:
            reason = "is in no class folder" if is_image(path) else why_not_read(path)
            listing.left_out[str(path)] = reason
    return folders


def _lacks_images(folder: Path, *above: Path) -> str:
    files = filter(may_be_image, files_under(folder, *above))
    kinds = Counter(path.suffix.lower() or "with no suffix" for path in files)
    counts = listed(f"{count:,} {kind}" for kind, count in kinds.most_common())
    return f"holds only files that cannot be read ({counts})" if kinds else "holds no image"


def _has_parts_within(inner: dict[Path, list[Path]]) -> bool:
    """As in cat/train, cat/test, dog/train and dog/test."""
    return all(inner.values()) and are_parts(x.name for each in inner.values() for x in each)


def _are_alike(inner: dict[Path, list[Path]]) -> bool:
    """Folders that all hold the same subfolders may be parts or batches, and not classes."""
    keys = [{label_key(folder.name) for folder in each} for each in inner.values()]
    return len(keys) > 1 and len(set.intersection(*keys)) >= max(2, max(map(len, keys)) / 2)


def _doubts(root: Path, inner: dict[Path, list[Path]]) -> list[str]:
    if split := [x.name for x, each in inner.items() if are_parts(y.name for y in each)]:
        return [f"Only some classes have parts within them ({listed(split)}), so those are mixed."]
    if not _are_alike(inner):
        return []
    outer, (first, within) = listed(folder.name for folder in inner), next(iter(inner.items()))
    found = f"{outer} each hold the same folders ({listed(folder.name for folder in within)})."
    advice = f"name the outer folders train, val and test, give --data={first}, or give a CSV."
    if all(NO_CLASS.fullmatch(folder.name) for folder in inner):
        raise InputError(f"In {root}, {found} To train on those as classes, {advice}")
    return [readable(f"The classes {found} If the inner ones are the true classes, {advice}")]


def _add_part(root: Path, part: str, listing: Listing, classes_in_names: bool = False) -> None:
    if classes_in_names:
        paths = listing.images_under(root)
        labels = class_in_name([readable(path.stem) for path in paths])
        if len(set(labels)) == len(labels) and part == "train":
            raise InputError(f"No two files in {root} share a name before their numbers.")
        listing.left_out |= {
            str(path): "has no class in its name"
            for path, label in zip(paths, labels, strict=True)
            if is_missing(label)
        }
        named = sorted(zip(labels, paths, strict=True))
        listing.entries += (Entry(p, label, part) for label, p in named if not is_missing(label))
    elif (root / ROBOFLOW_TABLE).exists() and not image_folders(root):
        table = list_table(root / ROBOFLOW_TABLE, Columns())
        listing.entries += (entry._replace(part=part) for entry in table.entries)
        listing.left_out = {k: v for k, v in listing.left_out.items() if Path(k).parent != root}
        listing.add_findings(table)
    elif [folder.name for folder in image_folders(root)] == [root.name] and image_folders(
        root / root.name
    ):
        _add_part(root / root.name, part, listing)  # Unpacking an archive often doubles a folder.
    elif folders := image_folders(root, listing):
        for folder in folders:
            _add_class(folder, folder.name, part, listing, root)
    else:
        raise _no_classes(root, root if part == "train" else root.parent)


def _add_class(folder: Path, name: str, part: str, listing: Listing, root: Path) -> None:
    if is_missing(name):
        listing.left_out[str(folder)] = "has a name that means no label"
        listing.warnings.append(f"{readable(folder)} is left out; rename it if it is a class.")
    else:
        paths = listing.images_under(folder, root)
        listing.entries += (Entry(path, readable(name), part) for path in paths)


def _no_classes(folder: Path, root: Path) -> InputError:
    files = [*contents(folder), *contents(root)]
    message = f"{folder} needs a folder for each class"
    if image := next(filter(is_image, contents(folder)), None):
        message += f". If names such as {image.name} hold the class, give --classes_in_names"
    else:
        message += f", but it {_lacks_images(folder)}"
    if sheets := [path for path in files if path.suffix.lower() in TABLE_SUFFIXES]:
        sheet = min(sheets, key=lambda path: part_name(path.stem) != "train")
        message += f". If {sheet.name} has the labels, give --data={sheet}"
    if folder != root and part_name(folder.name) != "train":
        message += ". If it has no labels, give the train folder alone"
    return InputError(f"{message}.")
