"""Makes a model compute as an ordinary CNN does, for as long as it is being exported."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from rikeras.arguments import Tensor
from rikeras.layers import Downsample2D, GroupConv2D, ResidualBlock, RotatedConv2D
from rikeras.layers.base_conv import TurnedConv
from rikeras.layers.grid import centred_conv, centred_halve
from rikeras.layers.oriented import fold, unfold
from rikeras.models.precision import to_float32

Call = Callable[..., Tensor]
LONGEST_SIDE = 128  # For pooling as a product, whose cost grows with the cube of the side.


@contextlib.contextmanager
def folded(model: keras.Model) -> Iterator[None]:
    """Within this the model only predicts, in float32, with its turned filters as constants."""
    with contextlib.ExitStack() as stack:
        for layer, policy in to_float32(model):
            stack.callback(setattr, layer, "dtype_policy", policy)
        for layer in model._flatten_layers():
            if layer.built and (changes := _changes(layer)):
                stack.enter_context(mock.patch.dict(vars(layer), changes))
        yield


def _changes(layer: keras.Layer) -> dict[str, Call]:
    kind = type(layer)  # A user's subclass may compute something else.
    if kind in (RotatedConv2D, GroupConv2D):
        return {"call": _turned_conv(layer)}
    if kind is ResidualBlock:
        return {"call": _residual_block(layer)}
    if kind is Downsample2D and layer.mode == "smooth":
        return {"call": _smooth_pooling(layer.call)}
    if kind is keras.layers.BatchNormalization and layer.input_spec.ndim == 5:
        return {"call": _batch_norm(layer)} if layer.axis in (-1, 4) else {}
    if kind is keras.layers.Conv2D and layer.groups > 1 and layer.data_format == "channels_last":
        return {"convolution_op": _by_groups(layer.convolution_op, layer.groups)}
    return {}


def _plain_conv(layer: TurnedConv, norm: keras.Layer | None = None) -> Call:
    """The layer, and the batch norm after it, on maps with the orientations among the channels."""
    scale, offset = _affine(norm) if norm else (1, 0)
    kernels = layer.turned_kernels().numpy() * scale
    bias = (layer.bias.numpy() if layer.use_bias else np.zeros(layer.filters)) * scale + offset
    bias = np.tile(bias, layer.orientations).astype(kernels.dtype)

    def convolve(images: Tensor, kernel: np.ndarray) -> Tensor:
        return centred_conv(images, kernel, layer.strides, layer.padding)

    def call(images: Tensor) -> Tensor:
        if isinstance(layer, RotatedConv2D) and layer.input_spec.ndim == 5:
            flows = ops.split(images, layer.orientations, axis=3)
            maps = ops.concatenate([*map(convolve, flows, np.moveaxis(kernels, 3, 0))], axis=3)
        else:
            maps = convolve(images, kernels.reshape(*kernels.shape[:3], -1))
        # TensorFlow fuses this operation with the convolution, but not a plain sum.
        return tf.nn.bias_add(maps, bias) if bias.any() else maps

    return call


def _turned_conv(layer: TurnedConv) -> Call:
    convolve, axes = _plain_conv(layer), (layer.orientations, layer.filters)
    if layer.activation is keras.activations.relu:
        return lambda inputs: unfold(ops.relu(convolve(fold(inputs))), *axes)
    return lambda inputs: layer.activation(unfold(convolve(fold(inputs)), *axes))


def _residual_block(block: ResidualBlock) -> Call:
    first, second = _plain_conv(block.conv1, block.norm1), _plain_conv(block.conv2, block.norm2)
    shortcut = _plain_conv(block.projection) if block.projection else lambda images: images

    def call(inputs: Tensor, **_: Any) -> Tensor:
        images = fold(inputs)
        hidden = ops.relu(first(block.visible(images)))
        outputs = ops.relu(second(block.visible(hidden)) + shortcut(images))
        return unfold(outputs, block.conv1.orientations, block.conv1.filters)

    return call


def _smooth_pooling(as_trained: Call) -> Call:
    """One small product for each axis is three times as quick as padding and pooling thrice."""

    def halving(side: int) -> np.ndarray:
        with tf.init_scope():
            each_row = np.tile(np.eye(side, dtype="float32")[None, :, None], (1, 1, 2, 1))
            return centred_halve(each_row, "smooth").numpy()[0, :, 0]

    def call(inputs: Tensor) -> Tensor:
        _, height, width, channels = fold(inputs).shape
        if (
            None in (height, width)
            or max(height, width) > LONGEST_SIDE
            or inputs.dtype != "float32"
        ):
            return as_trained(inputs)
        rows, columns = halving(height), halving(width)
        maps = tf.matmul(rows, tf.reshape(inputs, (-1, height, width * channels)))
        maps = tf.matmul(columns, tf.reshape(maps, (-1, width, channels)))
        return tf.reshape(maps, (-1, len(rows), len(columns), *inputs.shape[3:]))

    return call


def _batch_norm(norm: keras.Layer) -> Call:
    """Broadcasting over a last axis of a few channels is slow, so the orientations join them."""
    scale, offset = _affine(norm)

    def call(inputs: Tensor, **_: Any) -> Tensor:
        if (count := inputs.shape[3]) is None:
            return inputs * scale + offset
        outputs = fold(inputs) * np.tile(scale, count) + np.tile(offset, count)
        return unfold(outputs, *inputs.shape[3:])

    return call


def _affine(norm: keras.Layer) -> tuple[np.ndarray, np.ndarray]:
    """What batch norm multiplies by, and then adds."""
    gamma, beta = norm.gamma.numpy() if norm.scale else 1, norm.beta.numpy() if norm.center else 0
    scale = gamma / np.sqrt(norm.moving_variance.numpy() + norm.epsilon)
    return scale, beta - scale * norm.moving_mean.numpy()


def _by_groups(convolve: Call, groups: int) -> Call:
    """Keras runs a grouped convolution through XLA, which a server may lack."""

    def call(*images_and_kernel: Tensor) -> Tensor:
        parts = (ops.split(each, groups, axis=3) for each in images_and_kernel)
        return ops.concatenate([*map(convolve, *parts)], axis=3)

    return call
