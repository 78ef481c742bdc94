"""Quicker ways to run stock Keras layers on a CPU, for many predictions with fixed weights."""

import contextlib
from collections.abc import Callable
from functools import cache, partial

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from rikeras.base import keras_private
from rikeras.base.types import Tensor
from rikeras.layers import winograd
from rikeras.layers.batch_norm import compute_scale_and_offset
from rikeras.layers.device import has_only_cpus

Call = Callable[..., Tensor]


def use_cpu_paths(model: keras.Layer) -> contextlib.AbstractContextManager[None]:
    """Changes the layers while a graph is traced. Winograd's kernels would bloat an export."""
    layers = keras_private.list_nested_layers(model) if has_only_cpus() else []
    return keras_private.override_attributes({layer: _override(layer) for layer in layers})


def _override(layer: keras.Layer) -> dict[str, Call]:
    kind = type(layer)  # A user's subclass may compute something else.
    if not layer.built or layer.compute_dtype != "float32":
        return {}
    if kind is keras.layers.Conv2D and _is_plain_convolution(layer):
        # A backbone is called once for each three bands, and those calls share the kernel.
        transform = cache(partial(_transform_kernel, layer))
        return {"convolution_op": partial(_convolve, transform, layer.convolution_op)}
    if kind is keras.layers.Rescaling and keras.config.image_data_format() == "channels_last":
        return {"call": partial(_rescale, layer, layer.call)}
    if kind is keras.layers.BatchNormalization and _is_for_images(layer):
        return {"call": lambda images, **_: _normalize(layer, images)}
    return {}


def _is_for_images(norm: keras.layers.BatchNormalization) -> bool:
    return norm.input_spec.ndim == 4 and norm.axis in (-1, 3)


def _is_plain_convolution(layer: keras.layers.Conv2D) -> bool:
    has_no_gaps = {*layer.strides, *layer.dilation_rate, layer.groups} == {1}
    return has_no_gaps and layer.padding == "same" and layer.data_format == "channels_last"


def _convolve(transform: Call, convolve: Call, images: Tensor, kernel: Tensor) -> Tensor:
    if not winograd.suits_images(images, kernel):
        return convolve(images, kernel)
    return winograd.convolve_images(images, transform(tuple(images.shape[1:3])))


def _transform_kernel(layer: keras.layers.Conv2D, sides: tuple[int, int]) -> Tensor:
    with tf.init_scope():  # Outside the graph, which would copy so large a constant many times.
        return tf.constant(winograd.transform_kernel(ops.convert_to_numpy(layer.kernel), sides))


def _rescale(layer: keras.layers.Rescaling, call: Call, inputs: Tensor) -> Tensor:
    """Scales whole rows at once, since broadcasting over a few bands is several times as slow."""
    factors = layer.scale, layer.offset
    bands = inputs.shape[-1]
    if len(inputs.shape) != 4 or any(np.shape(each) not in ((), (bands,)) for each in factors):
        return call(inputs)
    width = ops.shape(inputs)[2]
    scale, offset = (ops.tile(np.resize(np.float32(each), bands), [width]) for each in factors)
    rows = ops.reshape(ops.cast(inputs, "float32"), (-1, width * bands))
    return ops.reshape(rows * scale + offset, ops.shape(inputs))


def _normalize(norm: keras.layers.BatchNormalization, images: Tensor) -> Tensor:
    """Applies batch norm by the operation that TensorFlow merges into a convolution."""
    with tf.init_scope():
        scale, offset = compute_scale_and_offset(norm)
    zeros = np.zeros_like(scale)
    outputs, *_ = tf.raw_ops.FusedBatchNormV3(
        x=images,
        scale=scale,
        offset=offset,
        mean=zeros,
        variance=zeros + 1,
        epsilon=0.0,
        is_training=False,
    )
    return outputs
