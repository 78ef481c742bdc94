"""Pooling that turns with the image."""

from typing import Any

import keras

from rikeras.arguments import Shape, Tensor, one_of
from rikeras.layers.grid import centred_halve, output_side
from rikeras.layers.oriented import fold, require_rank, unfold


@keras.saving.register_keras_serializable(package="rikeras")
class Downsample2D(keras.layers.Layer):
    """Halves the height and width of an oriented map or an image, rounding up.

    The grid stays centred on even and odd sides, and no row or column is dropped.

    Args:
        mode: "max" or "average".
    """

    def __init__(self, mode: str = "max", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mode = one_of("mode", mode, ("max", "average"))

    def build(self, input_shape: Shape) -> None:
        require_rank(self, input_shape, 4, 5)

    def call(self, inputs: Tensor) -> Tensor:
        return unfold(centred_halve(fold(inputs), self.mode), *inputs.shape[3:])

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        sides = [output_side(side, 2, 2, "same") for side in input_shape[1:3]]
        return (input_shape[0], *sides, *input_shape[3:])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"mode": self.mode}
