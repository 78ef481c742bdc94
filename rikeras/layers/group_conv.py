"""Group convolution (Cohen and Welling, 2016)."""

from typing import Any

import keras
from keras import ops

from rikeras.arguments import InputError, Tensor
from rikeras.geometry.angles import relative_orientations
from rikeras.layers.base_conv import TurnedConv
from rikeras.layers.oriented import require_rank


@keras.saving.register_keras_serializable(package="rikeras")
class GroupConv2D(TurnedConv):
    """Convolves an oriented map over space and orientations at once.

    Shape: (batch, height, width, rotations, channels) -> the same, with `filters` channels.

    Orientation `r` uses the filter turned by `r`, and rolled by `r` along its input orientations.
    The arguments are `RotatedConv2D`'s, but `method` defaults to "steerable" and the number of
    rotations is read from the input. `reflections` must be that of the layer before.
    """

    def build(self, input_shape: Any) -> None:
        require_rank(self, input_shape, 5)
        *_, orientations, channels = input_shape
        if self.reflections and orientations % 2:
            raise InputError(
                "GroupConv2D(reflections=True) needs an even number of orientations, but received "
                f"shape {tuple(input_shape)}."
            )
        self.input_spec.axes = {-2: orientations, -1: channels}
        self._set_rotations(orientations // (1 + self.reflections))
        self._add_weights(orientations, channels)

    def turned_kernels(self) -> Tensor:
        """(height, width, input orientations × channels, orientations, filters)."""
        size, orientations, functions = self.kernel_size, self.orientations, self._bases.shape[-1]
        weights = ops.reshape(self.kernel, (functions, orientations, -1))
        rolled = ops.take(weights, relative_orientations(self.rotations, self.reflections), axis=1)
        kernels = ops.matmul(
            ops.cast(self._bases.reshape(orientations, -1, functions), weights.dtype),
            ops.reshape(ops.transpose(rolled, (1, 0, 2, 3)), (orientations, functions, -1)),
        )
        kernels = ops.transpose(ops.reshape(kernels, (orientations, -1, self.filters)), (1, 0, 2))
        return ops.reshape(kernels, (size, size, -1, orientations, self.filters))
