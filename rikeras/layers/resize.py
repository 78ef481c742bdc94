"""Equivariant resizing: the result turns with the image."""

from typing import Any

import keras
from keras import ops

from rikeras.base.arguments import Shape, Tensor, whole_number
from rikeras.geometry.turning import offsets_from_centre
from rikeras.layers.configured import Configured
from rikeras.layers.oriented import require_rank


@keras.saving.register_keras_serializable(package="rikeras")
class ResizeToSquare(Configured):
    """Scales the longer side to `size`, bilinearly and without aliasing, and centres the image.

    Shape: (batch, height, width, channels) -> (batch, size, size, channels).
    The aspect ratio is kept, and the nearest edge fills the rest of the square.
    """

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = whole_number("size", size)

    def build(self, input_shape: Shape) -> None:
        require_rank(self, input_shape, 4)

    def call(self, inputs: Tensor) -> Tensor:
        return resize_to_frame(inputs, self.size, self.size)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.size, self.size, input_shape[3])


def resize_to_frame(images: Tensor, height: int, width: int) -> Tensor:
    """`geometry.resizing.resize` of a batch, whose sides may be known only when the graph runs."""
    rows, columns = (ops.cast(side, "float32") for side in ops.shape(images)[1:3])
    step = ops.maximum(rows / height, columns / width)
    for new in (height, width):
        batch, old, other, channels = ops.shape(images)
        weights = ops.cast(_weights(old, new, step), images.dtype)
        # A plain product, because TFLite has no einsum for unknown sides.
        images = ops.matmul(weights, ops.reshape(images, (batch, old, other * channels)))
        images = ops.transpose(ops.reshape(images, (batch, new, other, channels)), (0, 2, 1, 3))
    return images


def _weights(old_side: Any, new_side: int, step: Tensor) -> Tensor:
    old = offsets_from_centre(old_side)
    centres = ops.clip(offsets_from_centre(new_side) * step, old[0], old[-1])
    weights = ops.relu(1 - ops.abs(centres[:, None] - old) / ops.maximum(1.0, step))
    return weights / ops.sum(weights, axis=1, keepdims=True)
