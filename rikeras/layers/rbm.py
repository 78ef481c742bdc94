"""The restricted Boltzmann machine."""

from typing import Any

import keras
from keras import ops

from rikeras.base.arguments import InputError, Shape, Tensor, whole_number
from rikeras.layers.base_rbm import BaseRBM


@keras.saving.register_keras_serializable(package="rikeras")
class RBMLayer(BaseRBM):
    """Called, gives p(h = 1 | v). In a `DBN`, `fit` trains it without labels.

    Shape: (batch, visible) -> (batch, units). Keyword arguments are those of `BaseRBM`.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = whole_number("units", units)

    def build(self, input_shape: Shape) -> None:
        if len(input_shape) != 2 or input_shape[1] is None:
            raise InputError(
                f"RBMLayer needs shape (batch, visible), but received {tuple(input_shape)}. "
                "Put Flatten before it."
            )
        small = keras.initializers.RandomNormal(stddev=0.01)
        self._add_weights(input_shape, (input_shape[1], self.units), small, hidden_bias=0.0)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.cast(self.hidden_probabilities(inputs), self.compute_dtype)

    def _up(self, visible: Tensor) -> Tensor:
        return ops.matmul(visible, self.kernel)

    def _down(self, hidden: Tensor) -> Tensor:
        return ops.matmul(hidden, ops.transpose(self.kernel))

    def _probabilities(self, hidden_input: Tensor) -> Tensor:
        return ops.sigmoid(hidden_input)

    def _sample(self, hidden_input: Tensor) -> Tensor:
        return self._bernoulli(ops.sigmoid(hidden_input))

    def _log_partitions(self, hidden_input: Tensor) -> Tensor:
        return ops.softplus(hidden_input)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.units)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units}
