"""Runs a model on images, as they are or turned."""

import itertools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from rikeras.base.arguments import Tensor
from rikeras.evaluation.tf32 import without_tf32
from rikeras.geometry.angles import orientation_angles
from rikeras.geometry.turning import turn_images

ANGLES = orientation_angles(16)
EIGHTHS = orientation_angles(8)
BATCH_SIZE = 100


def takes_quarter_turn(model: keras.Model, images: np.ndarray) -> bool:
    """False only for oblong images and a model that is fixed to their shape."""
    sides = getattr(model, "input_shape", (None,) * 4)[1:3]
    return images.shape[1] == images.shape[2] or tuple(sides) == (None, None)


def turn_for(model: keras.Model, images: np.ndarray, degrees: Any, fill: str = "nearest") -> Tensor:
    """Turns images. Oblong ones swap their sides if the model allows it, and so lose less."""
    if np.ndim(degrees) == 0 and takes_quarter_turn(model, images):
        quarters = round(degrees / 90)
        images, degrees = np.rot90(images, quarters, axes=(1, 2)), degrees - 90 * quarters
    return turn_images(np.ascontiguousarray(images, np.float32), degrees, fill)


@without_tf32()
def predictions(run: Callable[[Any], Any], images: Any) -> np.ndarray:
    """`run`'s results for an array of images, or for batches."""
    if not hasattr(images, "shape"):
        batches = (keras.utils.unpack_x_y_sample_weight(batch)[0] for batch in images)
    else:
        batches = (images[at : at + BATCH_SIZE] for at in range(0, len(images), BATCH_SIZE))
    return np.concatenate([_never_alone(run, batch) for batch in batches])


def _never_alone(run: Callable[[Any], Any], batch: Any) -> Any:
    """On some processors, oneDNN convolves one image hundreds of times as slowly as two."""
    return run(np.repeat(batch, 2, axis=0))[:1] if len(batch) == 1 else run(batch)


def outputs_at(model: keras.Model, images: Any, degrees: Any, fill: str = "nearest") -> np.ndarray:
    """At one angle, or at one angle for each image."""
    angles = iter(degrees) if np.ndim(degrees) else None

    def run(batch: np.ndarray) -> np.ndarray:
        own = np.resize([*itertools.islice(angles, len(batch))], len(batch)) if angles else degrees
        return model.predict_on_batch(turn_for(model, batch, own, fill))

    return predictions(run, images)


def random_eighths(count: int) -> np.ndarray:
    """The thesis's test: each image is turned once, always by the same multiple of 45°."""
    return np.random.default_rng(0).choice(EIGHTHS, count)
