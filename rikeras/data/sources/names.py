"""Names of files and classes, as people and their computers spell them."""

import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path


def name_key(name: str) -> str:
    """The same for names that differ only in case, spacing or encoding, and for 3 and 3.0."""
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"^(-?\d+)\.0$", r"\1", key)


def readable(name: str | Path) -> str:
    """A file's name need not be UTF-8, but a class name, a page and a terminal must be."""
    return str(name).encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def left_out_lines(left_out: Mapping[str, str]) -> list[str]:
    return [f"Left out: {readable(name)} {reason}." for name, reason in left_out.items()]
