"""Resizing that turns with the image."""

from typing import Any

import keras
from keras import ops

from rikeras.arguments import Shape, Tensor, whole_number
from rikeras.layers.oriented import require_rank
from rikeras.turning import offsets_from_centre


@keras.saving.register_keras_serializable(package="rikeras")
class ResizeToSquare(keras.layers.Layer):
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
        sides = ops.shape(inputs)[1:3]
        step = ops.cast(ops.maximum(*sides), "float32") / self.size
        rows, columns = (ops.cast(self._weights(side, step), inputs.dtype) for side in sides)
        return ops.einsum("jw,niwc->nijc", columns, ops.einsum("ih,nhwc->niwc", rows, inputs))

    def _weights(self, side: Any, step: Tensor) -> Tensor:
        """`geometry.resizing`'s weights, for a side that is known only when the graph runs."""
        old = offsets_from_centre(side)
        centres = ops.clip(offsets_from_centre(self.size) * step, old[0], old[-1])
        weights = ops.relu(1 - ops.abs(centres[:, None] - old) / ops.maximum(1.0, step))
        return weights / ops.sum(weights, axis=1, keepdims=True)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.size, self.size, input_shape[3])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"size": self.size}
