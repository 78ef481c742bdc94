"""What the convolutions with turned filters share."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import keras
from keras import ops

from rikeras.base.arguments import InputError, Shape, Tensor, one_of, square_size, whole_number
from rikeras.geometry.filters import BASES, filter_bases
from rikeras.geometry.steerable import SteerableBasis
from rikeras.layers.grid import centred_conv, output_side
from rikeras.layers.oriented import fold, unfold


class TurnedConv(keras.layers.Layer):
    """Stores base filters, and outputs an oriented map. `RotatedConv2D` describes the arguments."""

    def __init__(
        self,
        filters: int,
        kernel_size: int | Sequence[int],
        *,
        method: str = "steerable",
        reflections: bool = False,
        strides: int | Sequence[int] = 1,
        padding: str = "same",
        activation: Any = None,
        use_bias: bool = True,
        basis: Mapping[str, Any] | None = None,
        kernel_initializer: Any = "he_normal",
        kernel_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters = whole_number("filters", filters)
        self.kernel_size = square_size("kernel_size", kernel_size)
        self.method = one_of("method", method, BASES)
        self.reflections = bool(one_of("reflections", reflections, (False, True)))
        self.strides = square_size("strides", strides)
        self.padding = one_of("padding", str(padding).lower(), ("same", "valid"))
        self.activation = keras.activations.get(activation)
        self.use_bias = use_bias
        if basis and method != "steerable":
            raise InputError(f"basis is for method='steerable', not for {method!r}.")
        self.basis = SteerableBasis(**(basis or {})) if method == "steerable" else None
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)

    def _set_rotations(self, rotations: int) -> None:
        self.rotations = whole_number("rotations", rotations)
        self._bases = filter_bases(
            self.basis or self.method, self.kernel_size, self.rotations, self.reflections
        )
        self.orientations = len(self._bases)

    def _add_weights(self, *input_axes: Any) -> None:
        per_filter = self._bases.shape[-1:] if self.basis else self._bases.shape[1:3]
        self.kernel = self.add_weight(
            name="kernel",
            shape=(*per_filter, *input_axes, self.filters),
            initializer=self.kernel_initializer,
            regularizer=self.kernel_regularizer,
        )
        if self.use_bias:
            self.bias = self.add_weight(name="bias", shape=(self.filters,), initializer="zeros")

    def turned_kernels(self) -> Tensor:
        """The filters as applied: (height, width, input channels, orientations, filters)."""
        weights = ops.reshape(self.kernel, (self._bases.shape[-1], -1, self.filters))
        return ops.einsum("rhwb,bio->hwiro", ops.cast(self._bases, weights.dtype), weights)

    def _convolve_images(self, images: Tensor) -> Tensor:
        """One wide convolution, with the orientations folded into the channels."""
        kernels = self.turned_kernels()
        kernel = ops.reshape(kernels, (*kernels.shape[:3], -1))
        return centred_conv(images, kernel, self.strides, self.padding)

    def call(self, inputs: Tensor) -> Tensor:
        outputs = self._convolve_images(fold(inputs))
        if self.use_bias:  # Broadcasting over a last axis of a few filters would be slow.
            outputs = ops.add(outputs, ops.tile(self.bias, [self.orientations]))
        return self.activation(unfold(outputs, self.orientations, self.filters))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        sides = [
            output_side(side, self.kernel_size, self.strides, self.padding)
            for side in input_shape[1:3]
        ]
        orientations = input_shape[3] if len(input_shape) == 5 else self.orientations
        return (input_shape[0], *sides, orientations, self.filters)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "filters": self.filters,
            "kernel_size": self.kernel_size,
            "method": self.method,
            "reflections": self.reflections,
            "strides": self.strides,
            "padding": self.padding,
            "activation": keras.activations.serialize(self.activation),
            "use_bias": self.use_bias,
            "basis": self.basis and dataclasses.asdict(self.basis),
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
        }
