"""From a source of labelled images to seeded splits and `tf.data` batches."""

from typing import Any

__all__ = ["read_image"]


def __getattr__(name: str) -> Any:
    """`import rikeras` must not need the image decoders."""
    if name != "read_image":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rikeras.data.reading.images import read_image

    return read_image
