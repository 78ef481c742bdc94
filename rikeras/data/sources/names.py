"""Names of files, classes and parts, as people and their computers spell them."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from pathlib import Path

from rikeras.base.arguments import InputError

PART_WORDS = {
    "train": "train|training",
    "validation": "val|valid|validate|validation|dev",
    "test": "test|testing|eval|evaluation|hold ?out|held ?out",
}
# How a part's name may start, where the folders' structure shows that it is one.
PART_STARTS = {"train": ("train", "trn", "learn"), "validation": ("val",), "test": ("test", "tst")}
# An empty cell, as R, pandas, databases and people write one, or a spreadsheet's error.
NO_VALUE = re.compile(r"|\?|NA|na|NaT|\\N|(?i:<na>|#?n[/._]a\.?|nan|null)|#[A-Z]+(/0)?[!?]")
# What follows a class in a file's name: all from its first number, or its last; or what leads it.
NUMBERS = (r"[ _.-]+\(?\d+(\W|_|$).*|(?<=\D)\d+$", r"[ _.(-]*\d+\)?$", r"^\d+[ _.-]*")
NAMES_LISTED, LINES_LEFT_OUT = 10, 20


def tidy(name: str) -> str:
    """The same for names that look the same."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\u200b", "").split())


def name_key(name: str) -> str:
    """The same for names that differ only in case, spacing or encoding, and for 3 and 3.0."""
    key = tidy(unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"^(-?\d+)\.0$", r"\1", key)


@functools.lru_cache(4096)
def label_key(label: str) -> str:
    """As `name_key`, and the same for every way to write a number."""
    if re.fullmatch(r"[+-]?\d{1,20}([.,]\d{0,8})?", key := name_key(label)):
        return f"{Decimal(key.replace(',', '.')).normalize():f}"
    return key


def is_missing(label: str) -> bool:
    return bool(NO_VALUE.fullmatch(label.strip()))


@functools.lru_cache(4096)
def part_name(text: str) -> str | None:
    """Knows `Training`, `seg_test`, `TrainData` and `valset` too."""
    words = " ".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", text).lower()))
    pattern = r"\b({})(data|images|imgs?|split)?(set)?\b"
    found = (part for part, each in PART_WORDS.items() if re.search(pattern.format(each), words))
    return next(found, None)


def likely_part(name: str) -> str | None:
    starts = (part for part, each in PART_STARTS.items() if name.lower().startswith(each))
    return part_name(name) or next(starts, None)


def are_parts(names: Iterable[str]) -> bool:
    """Whether these name a train part and another, and nothing else."""
    parts = set(map(part_name, set(names)))
    return "train" in parts and len(parts) > 1 and None not in parts


def class_in_name(stems: Collection[str]) -> list[str]:
    """`scratches` for `scratches_12`, `scratches12`, `scratches (12)` and `12_scratches`."""
    readings = [[re.sub(number, "", stem, count=1) for stem in stems] for number in NUMBERS]
    first, last, _ = (set(each) for each in readings)
    if 1 < len(first) < len(last) <= len(stems) / 3:
        raise InputError(
            f"The names could hold the classes {listed(sorted(first), 4)}, or else "
            f"{listed(sorted(last), 4)}. Put each class in a folder, or give a CSV."
        )
    return next((each for each in readings if 1 < len(set(each)) < len(each)), readings[1])


def readable(name: str | Path) -> str:
    """A file's name need not be UTF-8, but a class name, a page and a terminal must be."""
    return str(name).encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def listed(names: Iterable[object], limit: int = NAMES_LISTED) -> str:
    """For a message, which stays short however many there are."""
    every = [*map(str, names)]
    rest = f" and {len(every) - limit:,} more" if len(every) > limit else ""
    return ", ".join(every[:limit]) + rest


def left_out_lines(left_out: Mapping[str, str]) -> list[str]:
    reasons = [*left_out.items()]
    lines = [f"Left out: {readable(name)} {reason}." for name, reason in reasons[:LINES_LEFT_OUT]]
    rest = Counter(re.sub(r"( in)? line \d+", "", why) for _, why in reasons[LINES_LEFT_OUT:])
    counts = (f"{count:,} of which each {why}" for why, count in rest.most_common())
    return lines + [f"Left out as well: {listed(counts)}."] * bool(rest)
