"""The thesis's objective as a layer, for any functional model."""

from typing import Any

import keras

from rikeras.base import replicas
from rikeras.base.arguments import Shape, Tensor, number
from rikeras.layers.oriented import require_rank
from rikeras.losses import rif_penalty


@keras.saving.register_keras_serializable(package="rikeras")
class RIFRegularizer(keras.layers.Layer):
    """Adds a loss that draws each image's orientations together; the features pass unchanged.

    Shape: (batch, rotations, features), in and out.

    Args:
        weight: Multiplies the loss.
        normalize: If False, the loss is `weight * rif_objective / batch`, which a network can
            meet by shrinking its features. If True, see `losses.rif_penalty`.
    """

    def __init__(self, weight: float, normalize: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.weight = number("weight", weight)
        self.normalize = normalize

    def build(self, input_shape: Shape) -> None:
        require_rank(self, input_shape, 3)

    def call(self, inputs: Tensor) -> Tensor:
        self.add_loss(self.weight * rif_penalty(replicas.gather(inputs), self.normalize))
        return inputs

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"weight": self.weight, "normalize": self.normalize}
