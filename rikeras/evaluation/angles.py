"""How often a model is right when its images are turned."""

from typing import Any

import keras
import numpy as np

from rikeras.arguments import Tensor
from rikeras.data.parts import Part
from rikeras.geometry.angles import orientation_angles
from rikeras.turning import turn_images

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


def accuracy_at(model: keras.Model, part: Part, degrees: Any, fill: str = "nearest") -> float:
    """The fraction classified correctly at one angle, or at one angle for each image."""
    correct = 0
    for start in range(0, len(part), BATCH_SIZE):
        rows = slice(start, start + BATCH_SIZE)
        images = turn_for(
            model, part.images[rows], degrees[rows] if np.ndim(degrees) else degrees, fill
        )
        correct += int((model.predict_on_batch(images).argmax(axis=1) == part.labels[rows]).sum())
    return correct / len(part)


def score_by_angle(
    model: keras.Model, part: Part, fill: str = "nearest", turned_limit: int | None = None
) -> dict[str, Any]:
    """The three accuracies of `metrics.json`. At most `turned_limit` images are turned."""
    some = part.sample(turned_limit or len(part))
    by_angle = {angle: accuracy_at(model, some, angle, fill) for angle in ANGLES}
    return {
        "accuracy_upright": by_angle[0] if some is part else accuracy_at(model, part, 0),
        "accuracy_rotated": float(np.mean([by_angle[angle] for angle in EIGHTHS])),
        "accuracy_by_angle": {f"{angle:g}": value for angle, value in by_angle.items()},
    }


def accuracy_at_random_eighths(model: keras.Model, part: Part, fill: str = "nearest") -> float:
    """The thesis's score: each image is turned once, always by the same multiple of 45°."""
    return accuracy_at(model, part, np.random.default_rng(0).choice(EIGHTHS, len(part)), fill)
