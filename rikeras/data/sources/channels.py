"""Notices files that each hold one channel of a field, and so are no images of their own."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from rikeras.base.arguments import InputError
from rikeras.data.sources.channel_suffixes import find_suffixed_fields
from rikeras.io.images import Reader, Unreadable

START, END = r"(?<![^\W_])", r"(?![^\W_])"  # Of a word, which an underscore ends too.
DYES = (
    r"dapi|hoechst\d*|e?[gyrcb]fp|fitc|tritc|cy[2357]|mcherry|tdtomato|dsred|t(?:e?x|exas) ?red"
    r"|phalloidin|draq5|(?:alexa|af) ?\d{3}|bright ?field|\d{3} ?nm"
)
# In each pattern, the group names the channel. These are seldom in any other name.
CLEAR_MARKS = (
    r"_(w\d)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",  # MetaXpress
    r"_(w\d)[ -]?[a-z][^_]+",  # MetaMorph, with a filter's name
    rf"(?:(?<=_s\d)|(?<=_s\d\d)|(?<=[a-p]\d\d))_(w\d){END}",  # After a site or a well
    r"(?<![^\W\d_])((?:ch|chan|channel|band)[ _-]?\d{1,2})(?!\d)",  # Leica, Opera, Keyence
    r"(?<=f\d\d)(d\d)$",  # ArrayScan and EVOS
    r"a\d\d(?=z\d\d+(c\d\d)$)|(?<=z\d\d)c\d\d$",  # Yokogawa, whose action changes with the channel
    rf"{START}({DYES}){END}",
)
# These also number weeks, cells or wells, or say a thing's colour.
VAGUE_MARKS = (
    rf"(?:{START}|(?<=\d))([wc][ =]?\d{{1,3}}|b[1-9]\d*|b0\d+(?!_[sf]\d)|b8a){END}",
    rf"{START}(red|green|blue|yellow|nir|swir\d?|bf|dic|phase|trans|dna|actin|tubulin){END}",
)
WELL = re.compile(rf"(?i){START}([a-h])\d\d?{END}")
ROW_THEN_COLUMN = re.compile(r"(?i)(?<![a-z])r(ow)?\d+[ _-]?c\d")
MAX_CHANNEL_NUMBER = {"w": 8, "c": 8, "b": 13}
FIELDS_OPENED = 5
MAX_SECOND_COLOUR = 0.02  # Of the first's strength, in a channel that was saved in false colour.

Field = tuple[str, Path, str]  # A label, a folder, and a file's name less its channel.


def refuse_channel_files(paths: Sequence[str | Path], labels: Sequence[str] = ()) -> None:
    """Raises if some of these files are channels of one field, as A01_w1.tif and A01_w2.tif are.

    Given each file's label, only files with one label can be of one field, and folders such as
    DAPI/ and GFP/ count as channels too.
    """
    files = [*map(Path, paths)]
    for is_vague in (False, True):
        fields = _find_fields(files, labels, is_vague)
        if is_vague:
            fields = _keep_likely_fields(fields, files)
        _refuse_fields([[*channels.values()] for channels in fields.values()], is_vague)
    _refuse_fields([*find_suffixed_fields(files, labels)], must_be_grey=True)


def _refuse_fields(fields: list[list[Path]], must_be_grey: bool) -> None:
    """Opens a few of the fields, and raises if their files hold one channel each."""
    for first, second, *_ in fields[:: len(fields) // FIELDS_OPENED + 1]:
        if all(holds_one_channel(path, must_be_grey) for path in (first, second)):
            raise InputError(
                f"{first} and {second} are named as channels of one field, so they are not "
                "separate images, but they could not be joined. Give a field's files one size, and "
                "endings such as _ch1 and _ch2, or keep just one channel. If they are separate "
                "images, rename them."
            )


def _find_fields(
    files: list[Path], labels: Sequence[str], is_vague: bool
) -> dict[Field, dict[str, Path]]:
    """Groups the files whose names differ only in their channel marks, by field and channel."""
    mark = re.compile("|".join(VAGUE_MARKS if is_vague else CLEAR_MARKS), re.IGNORECASE)
    fields: dict[Field, dict[str, Path]] = defaultdict(dict)
    for path, label in zip(files, labels or [""] * len(files), strict=True):
        folder, name = path.parent, path.stem
        if labels and mark.fullmatch(folder.name):
            folder, name = folder.parent, f"{folder.name}/{name}"
        matches = [*mark.finditer(name)]
        channels = ["".join(filter(None, match.groups())).lower() for match in matches]
        if is_vague:  # In B02_c1, the well looks like a channel too, so each mark is tried alone.
            for match, channel in zip(matches, channels, strict=True):
                rest = f"{name[: match.start()]}*{name[match.end() :]}"
                fields[label, folder, rest].setdefault(channel, path)
        elif matches:
            fields[label, folder, mark.sub("*", name)].setdefault(" ".join(channels), path)
    return {field: channels for field, channels in fields.items() if len(channels) > 1}


def _keep_likely_fields(
    fields: dict[Field, dict[str, Path]], files: list[Path]
) -> dict[Field, dict[str, Path]]:
    """Leaves out counters, wells, tiles, JPEGs, and a lone set that no instrument would write."""
    if not fields:
        return fields
    rows: dict[str, set[str]] = defaultdict(set)
    for path in files:
        for well in WELL.finditer(path.stem):
            rows[f"{path.stem[: well.start()]}*{path.stem[well.end() :]}"].add(well[1].lower())
    in_folder = Counter(folder for _, folder, _ in fields)
    likely = {}
    for (label, folder, rest), channels in fields.items():
        first = next(iter(channels.values()))
        suffix = first.suffix.lower()
        is_plausible = in_folder[folder] > 1 or suffix in (".tif", ".tiff", ".jp2")
        are_wells = len(rows[rest]) > 1 or (rest == "*" and "c" in rows[rest])
        are_wells |= bool(ROW_THEN_COLUMN.search(first.stem) and not ROW_THEN_COLUMN.search(rest))
        if (
            is_plausible
            and suffix not in (".jpg", ".jpeg")
            and not (are_wells or _exceed_channel_numbers(channels))
        ):
            likely[label, folder, rest] = channels
    return likely


def _exceed_channel_numbers(channels: Iterable[str]) -> bool:
    """Whether the numbers go further than an instrument's channels do."""
    numbered = filter(None, (re.fullmatch(r"([wcb])\D?(\d+)", each) for each in channels))
    return any(int(match[2]) > MAX_CHANNEL_NUMBER[match[1]] for match in numbered)


def holds_one_channel(path: Path, must_be_grey: bool) -> bool:
    reader = Reader(pages=1, no_data=0)
    try:
        if (bands := reader.read_header(path).channels) == 1 or must_be_grey:
            return bands == 1
        pixels = reader.read(path)[..., :3].reshape(-1, min(bands, 3)).astype(float)
    except Unreadable:
        return path.is_file() and not must_be_grey  # A satellite's band may be too large to open.
    strengths = np.linalg.svd(pixels, compute_uv=False)
    return bool(strengths[1:].sum() <= MAX_SECOND_COLOUR * strengths[0])
