"""Turning images and feature maps, with gradients, on any Keras back end."""

import math
from typing import Any

from keras import ops

from rikeras.arguments import Tensor, one_of

FILLS = ("nearest", "zero")


def turn_images(images: Tensor, degrees: Any, fill: str = "nearest") -> Tensor:
    """Turns a float batch counter-clockwise about its centre, bilinearly, in the same frame.

    Args:
        images: (batch, height, width, channels).
        degrees: One angle, or one for each image.
        fill: What enters at the corners: the "nearest" edge, or "zero".
    """
    one_of("fill", fill, FILLS)
    images = ops.convert_to_tensor(images)
    batch, height, width, channels = ops.shape(images)
    radians = ops.reshape(ops.cast(degrees, "float32"), (-1, 1, 1)) * (math.pi / 180)
    # Rounding makes quarter turns exact.
    cos, sin = ops.round(ops.cos(radians) * 1e6) / 1e6, ops.round(ops.sin(radians) * 1e6) / 1e6
    down = _offsets_from_centre(height)[:, None]
    right = _offsets_from_centre(width)[None, :]
    rows = _neighbours(cos * down + sin * right, height, fill)
    columns = _neighbours(cos * right - sin * down, width, fill)

    pixels = ops.reshape(images, (-1, channels))
    first_row = ops.reshape(ops.arange(batch, dtype="int32") * height, (-1, 1, 1))
    return sum(
        ops.take(pixels, (first_row + row) * width + column, axis=0)
        * ops.cast(row_share * column_share, images.dtype)[..., None]
        for row, row_share in rows
        for column, column_share in columns
    )


def _offsets_from_centre(side: Any) -> Tensor:
    return ops.cast(ops.arange(side), "float32") - (ops.cast(side, "float32") - 1) / 2


def _neighbours(offsets: Tensor, side: Any, fill: str) -> list[tuple[Tensor, Tensor]]:
    """The two cells about each position along one axis, each with its share."""
    last = ops.cast(side, "float32") - 1
    positions = offsets + last / 2
    neighbours = []
    for cell in (ops.floor(positions), ops.floor(positions) + 1):
        share = 1 - ops.abs(positions - cell)
        inside = ops.clip(cell, 0.0, last)
        if fill == "zero":
            share = ops.where(cell == inside, share, 0.0)
        neighbours.append((ops.cast(inside, "int32"), share))
    return neighbours
