"""Lists class folders, with or without `train/`, `val/` and `test/` above them."""

from pathlib import Path

from rikeras.base.arguments import InputError
from rikeras.data.reading.images import SUFFIXES
from rikeras.data.sources.listing import Entry, Listing, contents, files_under, is_image, part_name
from rikeras.data.sources.names import readable
from rikeras.data.sources.tables import TABLE_SUFFIXES


def list_folders(root: Path) -> Listing:
    listing = Listing()
    folders = _image_folders(root, listing)
    parts = {part_name(folder.name): folder for folder in folders}
    # A class may be called "train" too, but it holds images and no classes.
    if "train" not in parts or not _image_folders(parts["train"], Listing()):
        if "train" in parts and len(parts) > 1 and None not in parts:
            raise InputError(f"{parts['train']} needs a folder for each class.")
        are_parts = None not in parts and 0 < len(parts) == len(folders)
        if are_parts and all(_image_folders(folder, Listing()) for folder in folders):
            raise InputError(f"{root} holds parts but no train/; give one of them instead.")
        _add_classes(root, "train", listing)
    elif None in parts or len(parts) < len(folders):
        raise InputError(
            f"Beside train/, {root} may hold one val/ and one test/, but it holds: "
            f"{', '.join(folder.name for folder in folders)}."
        )
    else:
        for name, folder in parts.items():
            _add_classes(folder, str(name), listing)
    return listing


def list_loose_images(root: Path) -> Listing:
    """Every image under a folder, at any depth."""
    listing = Listing()
    listing.entries += map(Entry, listing.images_under(root))
    if not listing.entries:
        raise InputError(f"{root} holds no {', '.join(SUFFIXES)} file.")
    return listing


def _image_folders(root: Path, listing: Listing) -> list[Path]:
    """The subfolders that hold an image. The rest of `root` is recorded as left out."""
    folders = []
    for path in contents(root):
        if not path.is_dir():
            reason = "is in no class folder" if is_image(path) else "is not an image file"
            listing.left_out[str(path)] = reason
        elif any(map(is_image, files_under(path, root))):
            folders.append(path)
        else:
            listing.left_out[str(path)] = "holds no image"
    return folders


def _add_classes(root: Path, part: str, listing: Listing) -> None:
    if not (folders := _image_folders(root, listing)):
        sheets = [path for path in contents(root) if path.suffix.lower() in TABLE_SUFFIXES]
        raise InputError(
            f"{root} needs a folder for each class, with {', '.join(SUFFIXES)} files in it."
            + (f" If {sheets[0].name} has the labels, give --data={sheets[0]}." if sheets else "")
        )
    for folder in folders:
        label = readable(folder.name)
        listing.entries += (Entry(path, label, part) for path in listing.images_under(folder, root))
