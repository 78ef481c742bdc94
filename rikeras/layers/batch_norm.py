"""Batch norm that is quick on oriented maps."""

import math

import keras
import numpy as np
from keras import ops

from rikeras.base.types import Array, Tensor
from rikeras.layers import fused_batch_norm
from rikeras.layers.device import is_float32_on_cpu
from rikeras.layers.export_context import Export, export_of
from rikeras.layers.oriented import fold, unfold


# The class has the stock layer's name, because a weights file identifies layers by class name.
@keras.saving.register_keras_serializable(package="rikeras")
class BatchNormalization(keras.layers.BatchNormalization):
    """Keras's layer, with the same arguments, weights and results, but quicker on oriented maps.

    Broadcasting over a last axis of a few channels is slow, so here the orientations join them.
    """

    def call(
        self, inputs: Tensor, training: bool | None = None, mask: Tensor | None = None
    ) -> Tensor:
        rank = len(inputs.shape)
        is_oriented = rank in (5, 6) and self.axis in (-1, rank - 1) and inputs.shape[-2]
        if is_oriented and (export := export_of(self)):
            return apply_folded_batch_norm(self, inputs, export)
        renorm = getattr(self, "renorm", False)  # Keras 3.13 has none.
        if not is_oriented or mask is not None or self.synchronized or renorm:
            return super().call(inputs, training=training, mask=mask)
        dtype = keras.backend.result_type(inputs.dtype, "float32")
        maps = ops.reshape(ops.cast(inputs, dtype), (-1, *inputs.shape[-2:]))
        ones = ops.ones(inputs.shape[-1:], dtype)
        gamma = ops.cast(self.gamma, dtype) if self.scale else ones
        beta = ops.cast(self.beta, dtype) if self.center else ops.zeros_like(ones)
        mean, variance = (ops.cast(x, dtype) for x in (self.moving_mean, self.moving_variance))
        if training and self.trainable:
            rows, batch_mean, batch_variance = _normalize(maps, gamma, beta, self.epsilon)
            keep = self.momentum
            self.moving_mean.assign(keep * mean + (1 - keep) * batch_mean)
            self.moving_variance.assign(keep * variance + (1 - keep) * batch_variance)
        else:
            scale = gamma * ops.rsqrt(variance + self.epsilon)
            rows = ops.reshape(maps, (-1, math.prod(maps.shape[1:])))
            rows = _scale_channels(rows, scale, beta - scale * mean)
        shape = ops.shape(inputs) if None in tuple(inputs.shape[1:]) else (-1, *inputs.shape[1:])
        return ops.reshape(ops.cast(rows, self.compute_dtype), shape)


def _normalize(
    maps: Tensor, gamma: Tensor, beta: Tensor, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Takes (cells, orientations, channels). Returns rows, and each channel's mean and variance."""
    if keras.backend.backend() == "tensorflow" and is_float32_on_cpu(maps):
        return fused_batch_norm.normalize(maps, gamma, beta, epsilon)
    _, orientations, channels = maps.shape

    def average_channels(values: Tensor) -> Tensor:
        sums = ops.reshape(ops.sum(values, axis=0), (orientations, channels))
        return ops.mean(sums, axis=0) / ops.cast(ops.shape(values)[0], maps.dtype)

    rows = ops.reshape(maps, (-1, orientations * channels))
    mean = average_channels(rows)
    rows = ops.add(rows, ops.tile(-mean, [orientations]))
    variance = average_channels(ops.square(rows))
    return _scale_channels(rows, gamma * ops.rsqrt(variance + epsilon), beta), mean, variance


def _scale_channels(rows: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    """Scales rows in which the channels come once for each orientation."""
    repeats = [rows.shape[1] // scale.shape[0]]
    return ops.add(rows * ops.tile(scale, repeats), ops.tile(offset, repeats))


def compute_scale_and_offset(norm: keras.Layer) -> tuple[Array, Array]:
    """Computes the scale and the offset that batch norm applies at inference."""
    gamma = norm.gamma.numpy() if norm.scale else 1
    beta = norm.beta.numpy() if norm.center else 0
    scale = gamma / np.sqrt(norm.moving_variance.numpy() + norm.epsilon)
    return scale, beta - scale * norm.moving_mean.numpy()


def apply_folded_batch_norm(norm: keras.Layer, maps: Tensor, export: Export) -> Tensor:
    """Applies any batch norm layer to an oriented map, as a constant scale and offset."""
    with export.outside_graph():
        scale, offset = compute_scale_and_offset(norm)
    if (count := maps.shape[-2]) is None:
        return maps * scale + offset
    rank = len(maps.shape) - 3
    outputs = export.add_bias(fold(maps, rank) * np.tile(scale, count), np.tile(offset, count))
    return unfold(outputs, *maps.shape[-2:], rank=rank)
