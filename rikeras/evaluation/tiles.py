"""Runs a U-Net over a scene of any size, in tiles that give just what the whole scene would."""

import itertools
from collections.abc import Callable, Iterator

import keras
import numpy as np

from rikeras.base import keras_private
from rikeras.base.progress import with_progress
from rikeras.evaluation.angles import predictions
from rikeras.layers import Upsample2D

TILE_SIDE = 768
REACH = 10  # A pixel's answer depends on fewer cells than this each way, in the coarsest map.
Read = Callable[[slice, slice], np.ndarray]  # Rows and columns -> pixels.


def spans(side: int, cell: int, tile: int) -> list[tuple[slice, slice]]:
    """Along one axis: what each tile reads, and the part of the scene that it answers for.

    A tile starts on a coarsest cell, and leaves the remainder that the scene does. Its grids of
    every size then lie on the scene's.
    """
    margin = REACH * cell
    count = max(1, -(-(side - 2 * margin) // max(tile - 2 * margin, margin)))
    ends = [margin + (side - 2 * margin) * n // count // cell * cell for n in range(1, count)]
    return [
        (
            slice(max(0, start - margin), min(side, stop + margin + -(stop - side) % cell)),
            slice(start, stop),
        )
        for start, stop in itertools.pairwise([0, *ends, side])
    ]


def tiled(
    model: keras.Model, read: Read, sides: tuple[int, ...], tile: int | None = None
) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Rows, columns and their probabilities, a row of tiles at a time."""
    cell = 2 ** sum(isinstance(x, Upsample2D) for x in keras_private.nested_layers(model))
    tiles = [*itertools.product(*(spans(side, cell, tile or TILE_SIDE) for side in sides[:2]))]
    for both in with_progress(tiles, "Mapping", len(tiles), "tiles"):
        outputs = predictions(model.predict_on_batch, read(both[0][0], both[1][0])[None])[0]
        within = (slice(own.start - seen.start, own.stop - seen.start) for seen, own in both)
        yield both[0][1], both[1][1], outputs[tuple(within)]


def class_bands(
    model: keras.Model, read: Read, sides: tuple[int, ...]
) -> Iterator[tuple[slice, np.ndarray]]:
    """Rows of the whole width, and each pixel's likeliest class."""
    classes = (
        (rows, each.argmax(axis=2).astype(np.int16)) for rows, _, each in tiled(model, read, sides)
    )
    for rows, tiles in itertools.groupby(classes, lambda each: each[0]):
        yield rows, np.hstack([each for _, each in tiles])
