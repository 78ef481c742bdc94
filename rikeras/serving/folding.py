"""Makes a model compute as an ordinary CNN does, for as long as it is being exported."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from rikeras.base.arguments import Tensor
from rikeras.layers import BatchNormalization, GroupConv2D, ResidualBlock, RotatedConv2D, device
from rikeras.layers.base_conv import TurnedConv
from rikeras.layers.grid import centred_conv
from rikeras.layers.oriented import fold, unfold
from rikeras.layers.spectral import Plan
from rikeras.models.precision import to_float32

Call = Callable[..., Tensor]
MANY_IMAGES = 16  # From here on, a batch is large enough for the Fourier path.
ALMOST_ZERO = 1e-20  # A graph drops a bias of zeros, and then fuses nothing.
LARGEST_SPECTRUM = 2**25  # Numbers in one layer's Fourier kernel, which the export also stores.


@contextlib.contextmanager
def folded(model: keras.Model, fourier: bool = False) -> Iterator[None]:
    """Within this the model only predicts, in float32, with its turned filters as constants.

    With `fourier`, a large batch takes a group convolution's Fourier path where that is quicker.
    """
    with contextlib.ExitStack() as stack:
        # The file should not depend on the machine that writes it.
        stack.enter_context(mock.patch.object(device, "has_only_cpus", return_value=True))
        for layer, policy in to_float32(model):
            stack.callback(setattr, layer, "dtype_policy", policy)
        for layer in model._flatten_layers():
            if layer.built and (changes := _changes(layer, fourier)):
                stack.enter_context(mock.patch.dict(vars(layer), changes))
        yield


def _changes(layer: keras.Layer, fourier: bool) -> dict[str, Call]:
    kind = type(layer)  # A user's subclass may compute something else.
    if kind in (RotatedConv2D, GroupConv2D):
        return {"call": partial(_turned_conv, layer, fourier)}
    if isinstance(layer, GroupConv2D):
        return {"spectral_plan": lambda _: None}
    if kind is ResidualBlock:
        return {"call": partial(_residual_block, layer, fourier)}
    if kind in (BatchNormalization, keras.layers.BatchNormalization):
        is_oriented = layer.input_spec.ndim == 5 and layer.axis in (-1, 4)
        return {"call": _batch_norm(layer)} if is_oriented else {}
    if kind is keras.layers.ReLU:
        return {"call": partial(_on_images, layer.call)}
    if kind is keras.layers.Conv2D and layer.groups > 1 and layer.data_format == "channels_last":
        return {"convolution_op": _by_groups(layer.convolution_op, layer.groups)}
    return {}


def _turned_conv(layer: TurnedConv, fourier: bool, inputs: Tensor) -> Tensor:
    images, is_relu = fold(inputs), layer.activation is keras.activations.relu

    def compute(many: bool) -> Tensor:
        maps = _convolve(layer, images, many)
        return ops.relu(maps) if is_relu else maps

    maps = _by_batch_size(compute, images, fourier and bool(_plan(layer, images)))
    maps = unfold(maps, layer.orientations, layer.filters)
    return maps if is_relu else layer.activation(maps)


def _residual_block(block: ResidualBlock, fourier: bool, inputs: Tensor, **_: Any) -> Tensor:
    images = fold(inputs)

    def compute(many: bool) -> Tensor:
        hidden = ops.relu(_convolve(block.conv1, block.visible(images), many, block.norm1))
        shortcut = _convolve(block.projection, images, many) if block.projection else images
        return ops.relu(_convolve(block.conv2, block.visible(hidden), many, block.norm2) + shortcut)

    gains = fourier and any(_plan(conv, images) for conv in (block.conv1, block.conv2))
    return unfold(_by_batch_size(compute, images, gains), inputs.shape[3], block.conv1.filters)


def _by_batch_size(compute: Callable[[bool], Tensor], images: Tensor, gains: bool) -> Tensor:
    if not gains:
        return compute(False)
    is_many = tf.shape(images)[0] >= MANY_IMAGES
    return tf.cond(is_many, partial(compute, True), partial(compute, False))


def _plan(layer: TurnedConv, images: Tensor) -> Plan | None:
    if not isinstance(layer, GroupConv2D) or images.dtype != "float32":
        return None
    plan = layer.spectral_plan((None, *images.shape[1:3]))
    return plan if plan and plan.kernel_numbers <= LARGEST_SPECTRUM else None


def _convolve(
    layer: TurnedConv, images: Tensor, many: bool, norm: keras.Layer | None = None
) -> Tensor:
    """The layer, and the batch norm after it, on maps with the orientations among the channels."""
    plan = _plan(layer, images) if many else None
    with tf.init_scope():  # Now, and not in the graph.
        scale, offset = _affine(norm) if norm else (np.ones(layer.filters, layer.dtype), 0)
        bias = (layer.bias.numpy() if layer.use_bias else 0) * scale + offset
        if plan:
            kernel = layer.spectral_kernel(plan).numpy() * np.tile(scale, layer.orientations)
        else:
            kernel = layer.turned_kernels().numpy() * scale
    convolve = partial(centred_conv, stride=layer.strides, padding=layer.padding)
    if plan:
        maps = plan.convolve(images, tf.constant(kernel))
    elif isinstance(layer, RotatedConv2D) and layer.input_spec.ndim == 5:
        flows = ops.split(images, layer.orientations, axis=3)
        maps = ops.concatenate([*map(convolve, flows, np.moveaxis(kernel, 3, 0))], axis=3)
    else:
        maps = convolve(images, kernel.reshape(*kernel.shape[:3], -1))
    # TensorFlow fuses this operation and a ReLU with the convolution, but not a plain sum.
    return tf.nn.bias_add(maps, np.tile(np.where(bias, bias, ALMOST_ZERO), layer.orientations))


def _on_images(call: Call, inputs: Tensor) -> Tensor:
    """With no reshape between them, a ReLU fuses with the convolution before it."""
    if len(inputs.shape) != 5 or None in inputs.shape[3:]:
        return call(inputs)
    images = fold(inputs)
    if tf.is_symbolic_tensor(inputs) and inputs.op.type == "Reshape":
        shape, before = images.shape[1:], inputs.op.inputs[0]
        if shape.is_fully_defined() and before.shape[1:] == shape:
            images = before  # The graph keeps the two reshapes when the batch's size is unknown.
    return unfold(call(images), *inputs.shape[3:])


def _batch_norm(norm: keras.Layer) -> Call:
    """Broadcasting over a last axis of a few channels is slow, so the orientations join them."""
    scale, offset = _affine(norm)

    def call(inputs: Tensor, **_: Any) -> Tensor:
        if (count := inputs.shape[3]) is None:
            return inputs * scale + offset
        outputs = tf.nn.bias_add(fold(inputs) * np.tile(scale, count), np.tile(offset, count))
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
