"""Neighbourhood components analysis as a layer, for any functional model."""

from collections.abc import Sequence
from typing import Any

import keras

from rikeras.base import replicas
from rikeras.base.arguments import InputError, Shape, Tensor, number
from rikeras.losses import has_partner, nca_penalty


@keras.saving.register_keras_serializable(package="rikeras")
class NCARegularizer(keras.layers.Layer):
    """Adds a loss that draws each class together; the embeddings pass unchanged.

    Call it on `[embeddings, labels]`, of shapes (batch, features) and (batch,). Except on JAX,
    `fit` logs `paired`, the share of images with a classmate in their batch. Others teach nothing.

    Args:
        weight: Multiplies the loss, `-nca_objective / batch`.
        log: Sums logarithms instead, so that a badly placed image still has a gradient.
    """

    def __init__(self, weight: float, log: bool = False, **kwargs: Any) -> None:
        # Half precision would merge large labels.
        super().__init__(**kwargs | {"autocast": False})
        self.weight = number("weight", weight)
        self.log = log
        self._paired = keras.metrics.Mean(name="paired")

    @property
    def metrics(self) -> list[keras.Metric]:
        """On JAX, a layer cannot update a metric."""
        return [] if keras.backend.backend() == "jax" else [self._paired]

    def build(self, input_shape: Any) -> None:
        shapes: Any = input_shape if isinstance(input_shape[0], list | tuple) else ()
        if len(shapes) != 2 or len(shapes[0]) != 2 or tuple(shapes[1][1:]) not in ((), (1,)):
            raise InputError(
                "NCARegularizer needs [embeddings, labels], of shapes (batch, features) and "
                f"(batch,), but received {input_shape}."
            )

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        embeddings, labels = map(replicas.gather, inputs)
        self.add_loss(self.weight * nca_penalty(embeddings, labels, self.log))
        for paired in self.metrics:
            paired.update_state(has_partner(labels))
        return inputs[0]

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return input_shape[0]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"weight": self.weight, "log": self.log}
