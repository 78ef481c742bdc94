"""A residual block (He et al., 2016) on oriented maps."""

from typing import Any

import keras
from keras import ops

from rikeras.base.arguments import Shape, Tensor, one_of
from rikeras.layers.batch_norm import BatchNormalization
from rikeras.layers.disc import fade_to_disc
from rikeras.layers.group_conv import GroupConv2D
from rikeras.layers.oriented import require_rank

# Keras's 0.99 needs hundreds of steps to forget its starting statistics; small data has dozens.
BATCH_NORM_MOMENTUM = 0.8


def quick_batch_norm(**kwargs: Any) -> keras.Layer:
    """For ordinary maps, in models that load without rikeras."""
    return keras.layers.BatchNormalization(momentum=BATCH_NORM_MOMENTUM, **kwargs)


def oriented_batch_norm(**kwargs: Any) -> keras.Layer:
    """Its statistics are shared across orientations, as symmetry needs."""
    return BatchNormalization(momentum=BATCH_NORM_MOMENTUM, **kwargs)


@keras.saving.register_keras_serializable(package="rikeras")
class ResidualBlock(keras.layers.Layer):
    """Two group convolutions with batch norm and ReLU, added to their input.

    Shape: (batch, height, width, rotations, channels) -> the same, with `filters` channels.
    A 1×1 group convolution adapts the input where the two differ. The arguments are those of
    `GroupConv2D`, and:

    Args:
        centred: Each convolution sees only the largest centred disc. Otherwise it can tell from
            the square's edges whether an object lies upright or at 45°, and learns to rely on it.
    """

    def __init__(
        self,
        filters: int,
        kernel_size: int = 3,
        *,
        method: str = "steerable",
        reflections: bool = False,
        basis: dict[str, Any] | None = None,
        centred: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.centred = bool(one_of("centred", centred, (False, True)))
        self._options: dict[str, Any] = {
            "method": method,
            "reflections": reflections,
            "basis": basis,
        }
        self.conv1, self.conv2 = (self._conv(filters, kernel_size) for _ in range(2))
        self.norm1, self.norm2 = (oriented_batch_norm(dtype=self.dtype_policy) for _ in range(2))

    def _conv(self, filters: int, size: int) -> GroupConv2D:
        return GroupConv2D(filters, size, use_bias=False, dtype=self.dtype_policy, **self._options)

    def build(self, input_shape: Shape) -> None:
        require_rank(self, input_shape, 5)
        self.conv1.build(input_shape)
        for layer in (self.norm1, self.conv2, self.norm2):
            layer.build(self.compute_output_shape(input_shape))
        self.projection = None
        if input_shape[-1] != self.conv1.filters:
            self.projection = self._conv(self.conv1.filters, 1)
            self.projection.build(input_shape)

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        x = ops.relu(self.norm1(self.conv1(self.visible(inputs)), training=training))
        x = self.norm2(self.conv2(self.visible(x)), training=training)
        return ops.relu(x + (inputs if self.projection is None else self.projection(inputs)))

    def visible(self, maps: Tensor) -> Tensor:
        return fade_to_disc(maps) if self.centred else maps

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.conv1.filters)

    def get_config(self) -> dict[str, Any]:
        conv = self.conv1.get_config()
        shared = ("filters", "kernel_size", "method", "reflections", "basis")
        own = {"centred": self.centred}
        return super().get_config() | {name: conv[name] for name in shared} | own
