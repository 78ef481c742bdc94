"""The preprocessing that a trained model carries inside it."""

import keras
import numpy as np

from rikeras.arguments import InputError


def learn_scaling(images: np.ndarray) -> keras.layers.Rescaling:
    """A layer that maps the training pixels' range to 0 to 1, whatever their bit depth."""
    low, high = float(images.min()), float(images.max())
    if low == high:
        raise InputError(f"Every training pixel is {low:g}, so there is nothing to learn.")
    return keras.layers.Rescaling(1 / (high - low), offset=-low / (high - low), name="scaling")


def with_scaling(model: keras.Model, scaling: keras.Layer) -> keras.Model:
    """A plain functional model on raw pixels, which shares `model`'s layers but no optimizer."""
    pixels = keras.Input(model.input_shape[1:], name="images")
    # `call` lays the layers out flat instead of nesting the model.
    return keras.Model(pixels, model.call(scaling(pixels)), name=model.name)
