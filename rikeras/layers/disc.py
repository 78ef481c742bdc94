"""Hides the square frame of a map, which is the one thing in it that does not turn."""

from keras import ops

from rikeras.base.arguments import Tensor
from rikeras.geometry.turning import offsets_from_centre

FADE_CELLS = 2.0


def fade_to_disc(maps: Tensor) -> Tensor:
    """Fades images or oriented maps to zero, at the radius where a convolution's padding begins."""
    height, width = ops.shape(maps)[1:3]
    radius = ops.sqrt(offsets_from_centre(height)[:, None] ** 2 + offsets_from_centre(width) ** 2)
    padding_radius = (ops.cast(ops.minimum(height, width), "float32") + 1) / 2
    shares = ops.clip((padding_radius - radius) / FADE_CELLS, 0.0, 1.0)
    shares = ops.cast(shares, maps.dtype)[:, :, None]
    return maps * (shares if len(maps.shape) == 4 else shares[..., None])
