"""Turns a DBN's weights into the start of a network that labels can train."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from rikeras.arguments import InputError
from rikeras.layers import ConvRBMLayer, ProbMaxPool
from rikeras.layers.base_rbm import BaseRBM
from rikeras.models.dbn import DBN

IMAGES_MATCHED = 256
RELU_SHIFT = 2  # The sigmoid's tangent at 0 reaches zero at −2.


def unroll(dbn: DBN, trained: bool = True) -> keras.Model:
    """A copy in ordinary layers, with the same outputs; or with fresh weights, if not `trained`."""
    x = inputs = keras.Input(dbn.input_shape[1:], name="images")
    for layer in dbn.layers:
        if not isinstance(layer, BaseRBM):
            x = layer(x)
            continue
        if isinstance(layer, ConvRBMLayer):
            copy = layers.Conv2D(layer.filters, layer.kernel_size, padding="same", name=layer.name)
            x = ProbMaxPool(layer.pool_size)(copy(x))
        else:
            copy = layers.Dense(layer.kernel.shape[1], "sigmoid", name=layer.name)
            x = copy(x)
        if trained:
            copy.set_weights([layer.kernel.numpy(), layer.hidden_bias.numpy()])
    return keras.Model(inputs, x, name=dbn.name)


def start_from(dbn: DBN, model: keras.Model, images: Any) -> None:
    """Gives a model's first layers the weights of the DBN's RBMs.

    A ReLU has no ceiling, so copied as they are, the weights would hand the next layer far more
    than it was trained on. Each ReLU layer is therefore scaled to match its RBM on `images`.
    """
    targets = [layer for layer in model.layers if hasattr(layer, "kernel")][: len(dbn.rbms)]
    theirs, ours = ([tuple(x.kernel.shape) for x in each] for each in (targets, dbn.rbms))
    if theirs != ours:
        raise InputError(f"The model's first kernels are {theirs}, but the DBN's are {ours}.")
    images = np.asarray(images[:: max(1, len(images) // IMAGES_MATCHED)], "float32")
    for rbm, target in zip(dbn.rbms, targets, strict=True):
        kernel, bias, scale = rbm.kernel.numpy(), rbm.hidden_bias.numpy(), 1.0
        if target.activation is keras.activations.relu:
            visible = dbn.visible_of(rbm, images)
            rectified = ops.relu(rbm.hidden_input(visible) + RELU_SHIFT)
            if isinstance(rbm, ConvRBMLayer):
                rectified = ops.max_pool(rectified, rbm.pool_size, padding="same")
            wanted = ops.cast(rbm(visible), rectified.dtype)
            # The least-squares scale; the tangent's own if nothing is active.
            scale = float((ops.sum(rectified * wanted) + 0.25) / (ops.sum(rectified**2) + 1))
            bias = bias + RELU_SHIFT
        target.set_weights([scale * kernel, scale * bias])
