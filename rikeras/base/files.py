"""Files that appear whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

DRAFT_PREFIX = ".partial-"


@contextlib.contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A draft to write to. It replaces `path` only once all of it is on the disk."""
    draft = path.with_name(DRAFT_PREFIX + path.name)
    try:
        yield draft
        flush_to_disk(draft)
        draft.replace(path)
    except OSError as error:
        raise OSError(f"{path} could not be written: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)


def flush_to_disk(path: Path) -> None:
    with path.open("ab") as file:
        os.fsync(file.fileno())


def write_text(path: Path, text: str, encoding: str = "utf-8") -> None:
    """File names that are not UTF-8 keep their bytes."""
    with written_whole(path) as draft:
        draft.write_text(text, encoding, "surrogateescape", newline="\n")
