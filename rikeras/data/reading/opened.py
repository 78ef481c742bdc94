"""An image file whose header has been read, and the way up that it asks for."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# EXIF orientation -> whether to mirror, and the quarter turns that follow.
ORIENTATIONS = {2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 1), 6: (0, 3), 7: (1, 3), 8: (0, 1)}


class Opened(NamedTuple):
    """`shape` is (pages, height, width, channels), as a viewer shows them, and `decode`'s too.

    `marker` is the value that the file declares for pixels with no data.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    decode: Callable[[], np.ndarray]
    marker: float | None = None


def upright(pages: np.ndarray, orientation: Any) -> np.ndarray:
    mirror, turns = ORIENTATIONS.get(orientation, (0, 0))
    return np.rot90(pages[:, :, ::-1] if mirror else pages, turns, axes=(1, 2))


def upright_shape(shape: tuple[int, ...], orientation: Any) -> tuple[int, ...]:
    return upright(np.broadcast_to(False, shape), orientation).shape
