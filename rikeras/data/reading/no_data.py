"""Pixels that hold no measurement."""

import numpy as np

HUGE = 1e30  # Only a marker is larger, and programs round the usual ones in different ways.


def is_unusable(pixels: np.ndarray) -> np.ndarray:
    """NaN, infinite, or a float marker that the file does not declare."""
    return ~(np.abs(pixels) < np.float32(HUGE))


def is_marked(pixels: np.ndarray, marker: float) -> np.ndarray:
    if pixels.dtype.kind == "f":
        return is_unusable(pixels) | (pixels == pixels.dtype.type(marker))
    marked = pixels == marker
    if pixels.dtype == np.uint8 and pixels.shape[-1] > 1:  # A pure colour has 0 and 255 in it.
        marked &= marked.all(axis=-1, keepdims=True)
    return marked


def filled(pixels: np.ndarray, missing: np.ndarray, value: float | np.ndarray) -> np.ndarray:
    """In the pixels' own type, unless that cannot hold the value."""
    if not missing.any():
        return pixels
    with np.errstate(invalid="ignore", over="ignore"):
        own = np.asarray(value).astype(pixels.dtype)
    fits = pixels.dtype.kind == "f" or np.array_equal(own, value)
    return np.where(missing, own if fits else np.float32(value), pixels)


def with_band_means(image: np.ma.MaskedArray) -> np.ndarray:
    """A gap with its band's mean sets no scaling, stands out least, and turns with the image."""
    means = np.asarray(image.mean(axis=(0, 1), dtype=float))
    return filled(
        image.data, np.ma.getmaskarray(image), means if image.dtype.kind == "f" else np.rint(means)
    )
