"""Convolution with every filter applied at several angles."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from rikeras.arguments import Shape, Tensor, one_of, square_size, whole_number
from rikeras.geometry.filters import filter_bases
from rikeras.layers.grid import centred_conv, output_side
from rikeras.layers.oriented import require_rank, unfold


@keras.saving.register_keras_serializable(package="rikeras")
class RotatedConv2D(keras.layers.Layer):
    """`Conv2D` with each filter applied at `rotations` angles.

    Shape: (batch, height, width, channels) -> (batch, height, width, rotations, filters).
    Given such an oriented map instead, orientation `r` meets only the filters turned by `r`.

    Args:
        filters: Number of base filters. Only these are stored, in `kernel`.
        kernel_size: Side of the square filter.
        rotations: Orientation `r` turns the filters `r * 360 / rotations`° counter-clockwise.
        method: "bilinear" resamples the filter; "ring" shifts its square rings of cells;
            "spread" shares each weight among the cells where it lands, keeping the filter's sum.
        reflections: Doubles the rotations axis, with filters mirrored and then turned.
        strides, padding: As in `Conv2D`, but the sampling grid is always centred.
        activation, use_bias: As in `Conv2D`. All orientations share the bias.
    """

    def __init__(
        self,
        filters: int,
        kernel_size: int | Sequence[int],
        rotations: int = 8,
        *,
        method: str = "bilinear",
        reflections: bool = False,
        strides: int | Sequence[int] = 1,
        padding: str = "same",
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "he_normal",
        kernel_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters = whole_number("filters", filters)
        self.kernel_size = square_size("kernel_size", kernel_size)
        self.rotations = whole_number("rotations", rotations)
        self.method = method
        self.reflections = bool(one_of("reflections", reflections, (False, True)))
        self.strides = square_size("strides", strides)
        self.padding = one_of("padding", str(padding).lower(), ("same", "valid"))
        self.activation = keras.activations.get(activation)
        self.use_bias = use_bias
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self._bases = filter_bases(method, self.kernel_size, self.rotations, self.reflections)
        self.orientations = len(self._bases)

    def build(self, input_shape: Shape) -> None:
        require_rank(self, input_shape, 4, 5)
        self.input_spec.axes = {-1: input_shape[-1]}
        if len(input_shape) == 5:
            if input_shape[3] != self.orientations:
                raise ValueError(
                    f"RotatedConv2D with rotations={self.rotations} and reflections="
                    f"{self.reflections} needs {self.orientations} orientations in its input, "
                    f"but received shape {tuple(input_shape)}."
                )
            self.input_spec.axes[-2] = self.orientations
        self.kernel = self.add_weight(
            name="kernel",
            shape=(self.kernel_size, self.kernel_size, input_shape[-1], self.filters),
            initializer=self.kernel_initializer,
            regularizer=self.kernel_regularizer,
        )
        if self.use_bias:
            self.bias = self.add_weight(name="bias", shape=(self.filters,), initializer="zeros")

    def turned_kernels(self) -> Tensor:
        """The filters as applied: (height, width, input channels, orientations, filters)."""
        weights = ops.reshape(self.kernel, (self._bases.shape[-1], -1, self.filters))
        return ops.einsum("rhwb,bio->hwiro", ops.cast(self._bases, weights.dtype), weights)

    def call(self, inputs: Tensor) -> Tensor:
        kernels = self.turned_kernels()
        if len(inputs.shape) == 4:
            wide = self._convolve(inputs, ops.reshape(kernels, (*kernels.shape[:3], -1)))
            outputs = unfold(wide, self.orientations, self.filters)
        else:
            # One convolution for each flow: a grouped one would force XLA on whoever serves it.
            flows = zip(ops.unstack(inputs, axis=3), ops.unstack(kernels, axis=3), strict=True)
            outputs = ops.stack([self._convolve(*flow) for flow in flows], axis=3)
        return self.activation(outputs + self.bias if self.use_bias else outputs)

    def _convolve(self, images: Tensor, kernel: Tensor) -> Tensor:
        return centred_conv(images, kernel, self.strides, self.padding)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        sides = [
            output_side(side, self.kernel_size, self.strides, self.padding)
            for side in input_shape[1:3]
        ]
        return (input_shape[0], *sides, self.orientations, self.filters)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "filters": self.filters,
            "kernel_size": self.kernel_size,
            "rotations": self.rotations,
            "method": self.method,
            "reflections": self.reflections,
            "strides": self.strides,
            "padding": self.padding,
            "activation": keras.activations.serialize(self.activation),
            "use_bias": self.use_bias,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
        }
