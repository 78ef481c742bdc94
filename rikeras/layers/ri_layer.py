"""Cheng, Zhou and Han's rotation-invariant layer (2016)."""

from typing import Any

import keras
from keras import ops

from rikeras.base.arguments import InputError, Shape, Tensor, number, whole_number
from rikeras.losses import ri_objective


@keras.saving.register_keras_serializable(package="rikeras")
class RILayer(keras.layers.Dense):
    """A dense layer whose loss draws an image's outputs to the mean of its turned copies'.

    Shape: (batch, views, features) -> (batch, views, units). View 0 is the image, and the others
    are its copies. Given (batch, features), as in prediction, it adds no loss.

    Args:
        weight: Multiplies `losses.ri_objective`.
        **kwargs: Those of `Dense`.
    """

    def __init__(self, units: int, weight: float, activation: Any = "relu", **kwargs: Any) -> None:
        super().__init__(whole_number("units", units), activation, **kwargs)
        self.weight = number("weight", weight)

    def build(self, input_shape: Shape) -> None:
        if len(input_shape) not in (2, 3):
            raise InputError(
                "RILayer needs shape (batch, views, features) or (batch, features), but received "
                f"{tuple(input_shape)}."
            )
        super().build(input_shape)

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        outputs = super().call(inputs, training=training)
        if ops.ndim(outputs) == 3:
            self.add_loss(self.weight * ri_objective(outputs))
        return outputs

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"weight": self.weight}
