"""Compares names and labels however they are spelt, and lists them in messages."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import Path

# An empty cell, as R, pandas, databases and people write one, or a spreadsheet's error.
NO_VALUE = re.compile(r"|\?|NA|na|NaT|\\N|(?i:<na>|#?n[/._]a\.?|nan|null)|#[A-Z]+(/0)?[!?]")
MAX_NAMES_LISTED, MAX_LEFT_OUT_LINES = 10, 20
# Control characters, and Unicode's default-ignorable ones.
INVISIBLE = (
    r"[\x00-\x08\x0e-\x1b\x7f\xad\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e"
    r"\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e007f]"
)
EMOJI, JOINING_SCRIPT = r"[\u2190-\u2bff\U0001f000-\U0001faff]", r"[\u0620-\u0dff]"
# Where some of those change how an emoji, or Arabic or Indic writing, is drawn.
SHAPING = (
    rf"{EMOJI}[\ufe0f\U000e0020-\U000e007f]*(?:\u200d(?={EMOJI}))?"
    rf"|{JOINING_SCRIPT}[\u200c\u200d](?={JOINING_SCRIPT})"
)
SHAPING_OR_INVISIBLE = re.compile(f"({SHAPING})|{INVISIBLE}")


def strip_invisible(name: str) -> str:
    return SHAPING_OR_INVISIBLE.sub(lambda match: match[1] or "", name)


def normalize_name(name: str) -> str:
    """Drops invisible characters and extra spaces, so that names that look alike are equal."""
    return " ".join(unicodedata.normalize("NFC", strip_invisible(name)).split())


def split_words(name: str) -> list[str]:
    """Splits a name into lower-case words and numbers: slide, id and 2 for `SlideID_2`."""
    return re.findall(
        r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", normalize_name(name)).lower()
    )


def to_name_key(name: str) -> str:
    """Returns a key that ignores case, spacing and encoding, and equates 3 with 3.0."""
    key = normalize_name(unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"^(-?\d+)\.0$", r"\1", key)


@functools.lru_cache(4096)
def to_label_key(label: str) -> str:
    """Returns a key like `to_name_key`'s that also equates every way to write a number."""
    # An exponent needs its sign, as NumPy writes it, since 2E4 may be a well or a clone.
    number = r"[+-]?(\d{1,20}([.,]\d{0,8})?|\d([.,]\d{1,20})?e[+-]\d\d?)"
    if re.fullmatch(number, key := to_name_key(label)):
        return f"{Decimal(key.replace(',', '.')).normalize():f}"
    return key


def is_missing(label: str) -> bool:
    """Whether a cell is empty, or holds a placeholder such as NA."""
    return bool(NO_VALUE.fullmatch(strip_invisible(label).strip()))


def make_printable(name: str | Path) -> str:
    """Escapes the bytes of a file's name that are not UTF-8."""
    return str(name).encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def join_names(names: Iterable[object], limit: int = MAX_NAMES_LISTED) -> str:
    """Joins names with commas for a message, and only counts those beyond `limit`."""
    texts = [*map(str, names)]
    rest = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def format_count(count: int, noun: str) -> str:
    """Gives "1 image" or "1,200 images"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe_left_out(left_out: Mapping[str, str]) -> list[str]:
    """Returns a line for each of the first files left out, and one that counts the rest."""
    reasons = [*left_out.items()]
    lines = [
        f"Left out: {make_printable(name)} {reason}."
        for name, reason in reasons[:MAX_LEFT_OUT_LINES]
    ]
    rest = Counter(re.sub(r"( in)? line \d+", "", why) for _, why in reasons[MAX_LEFT_OUT_LINES:])
    counts = (f"{count:,} of which each {why}" for why, count in rest.most_common())
    if rest:
        lines.append(f"Left out as well: {join_names(counts)}.")
    return lines
