"""Shapes of oriented maps: (batch, height, width, rotations, channels)."""

import keras
from keras import ops

from rikeras.base.arguments import InputError, Shape, Tensor

_AXES = {
    3: "(batch, rotations, features)",
    4: "(batch, height, width, channels)",
    5: "(batch, height, width, rotations, channels)",
}


def require_rank(layer: keras.Layer, shape: Shape, *ranks: int) -> None:
    """Refuses other ranks and unknown channels, now and in the layer's later calls."""
    last_axes = range(min(3, len(shape) - 1), len(shape))
    if len(shape) not in ranks or any(shape[axis] is None for axis in last_axes):
        raise InputError(
            f"{type(layer).__name__} needs shape {' or '.join(_AXES[rank] for rank in ranks)}, "
            f"with known rotations and channels, but received {tuple(shape)}."
        )
    layer.input_spec = keras.InputSpec(ndim=len(shape))


def fold(maps: Tensor) -> Tensor:
    """Merges rotations into channels, for operations that take images. Images pass through."""
    if len(maps.shape) == 4:
        return maps
    rotations, channels = ops.shape(maps)[3:]
    return unfold(maps, rotations * channels)


def unfold(maps: Tensor, *last_axes: int) -> Tensor:
    """Undoes `fold`, given (rotations, channels) or (channels,)."""
    sides = tuple(maps.shape[1:3])
    # With a constant shape, a graph drops a reshape that the next one undoes.
    leading = ops.shape(maps)[:3] if None in sides else (-1, *sides)
    return ops.reshape(maps, (*leading, *last_axes))


def unfold_like(values: Tensor, maps: Tensor) -> Tensor:
    """Gives the values the shape of `maps`."""
    shape = tuple(maps.shape[1:])
    return ops.reshape(values, ops.shape(maps) if None in shape else (-1, *shape))
