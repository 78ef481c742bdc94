"""The preprocessing that a trained model carries inside it."""

import math

import keras
import numpy as np

from rikeras.base.arguments import InputError
from rikeras.data.store import Images, band_range, chunks
from rikeras.layers import ResizeToSquare

OUTLYING_SHARE = 0.001
SQUEEZED = 4  # A range this many times too wide leaves the signal too faint to learn from.
VALUES_SAMPLED = 4_000_000


def learn_scaling(
    images: Images, method: str = "range", mean_image: bool = False
) -> keras.layers.Rescaling:
    """A layer that maps the training pixels' range to 0 to 1, whatever their bit depth.

    With the "robust" method, a band of more than 8 bits that would be squeezed, by a few hot
    pixels or by a band in other units, gets its own range, less its outliers. Nothing is clipped.
    The "mean" method subtracts each band's mean, or the `mean_image`, and maps to within ±1.
    """
    if len(images.shape) != 4:
        images = np.reshape(images, (-1, 1, 1, 1))
    lows, highs = band_range(images)
    low, high = lows.min(), highs.max()
    if low == high:
        raise InputError(f"Every training pixel is {low:g}, so there is nothing to learn.")
    if method == "mean":
        return _centring(images, mean_image)
    if method == "robust" and images.dtype != np.uint8:
        some = images[:: math.ceil(math.prod(images.shape) / VALUES_SAMPLED)]
        bottom, top = np.quantile(some, [OUTLYING_SHARE, 1 - OUTLYING_SHARE], axis=(0, 1, 2))
        bottom, top = np.where(bottom < top, [bottom, top], [lows, highs])
        is_squeezed = (bottom < top) & (SQUEEZED * (top - bottom) < high - low)
        if is_squeezed.any():
            low, high = np.where(is_squeezed, bottom, low), np.where(is_squeezed, top, high)
    scale, offset = 1 / (high - low), -low / (high - low)
    return keras.layers.Rescaling(scale.tolist(), offset=offset.tolist(), name="scaling")


def _centring(images: Images, mean_image: bool) -> keras.layers.Rescaling:
    mean = sum(chunk.sum(axis=0, dtype=float) for chunk in chunks(images)) / len(images)
    mean = mean if mean_image else np.mean(mean, axis=(0, 1))
    reach = max(np.abs([c.min(axis=0) - mean, c.max(axis=0) - mean]).max() for c in chunks(images))
    if not reach:
        raise InputError("The training images are all alike, so there is nothing to learn.")
    # Keras would track each number of a nested list.
    return keras.layers.Rescaling(1 / float(reach), np.float32(-mean / reach), name="scaling")


def with_scaling(model: keras.Model, scaling: keras.Layer, size: int | None = None) -> keras.Model:
    """A plain functional model on raw pixels, which shares `model`'s layers but no optimizer.

    With `size`, it takes images of any size, and resizes them to that.
    """
    shape = model.input_shape[1:]
    pixels = keras.Input((None, None, shape[2]) if size else shape, name="images")
    images = ResizeToSquare(size, name="resizing")(pixels) if size else pixels
    # `call` lays the layers out flat instead of nesting the model.
    return keras.Model(pixels, model.call(scaling(images)), name=model.name)
