"""How often a model is right when its images are turned."""

from typing import Any

import keras
import numpy as np

from rikeras.data.parts import Part
from rikeras.geometry.angles import orientation_angles
from rikeras.turning import turn_images

ANGLES = orientation_angles(16)
EIGHTHS = orientation_angles(8)
BATCH_SIZE = 100


def accuracy_at(model: keras.Model, part: Part, degrees: Any, fill: str = "nearest") -> float:
    """The fraction classified correctly at one angle, or at one angle for each image."""
    degrees = np.broadcast_to(degrees, len(part))
    correct = 0
    for start in range(0, len(part), BATCH_SIZE):
        rows = slice(start, start + BATCH_SIZE)
        images = turn_images(part.images[rows].astype(np.float32), degrees[rows], fill)
        correct += int((model.predict_on_batch(images).argmax(axis=1) == part.labels[rows]).sum())
    return correct / len(part)


def score_by_angle(model: keras.Model, part: Part, fill: str = "nearest") -> dict[str, Any]:
    """The three accuracies of `metrics.json`."""
    by_angle = {angle: accuracy_at(model, part, angle, fill) for angle in ANGLES}
    return {
        "accuracy_upright": by_angle[0],
        "accuracy_rotated": float(np.mean([by_angle[angle] for angle in EIGHTHS])),
        "accuracy_by_angle": {f"{angle:g}": value for angle, value in by_angle.items()},
    }


def accuracy_at_random_eighths(model: keras.Model, part: Part, fill: str = "nearest") -> float:
    """The thesis's score: each image is turned once, always by the same multiple of 45°."""
    return accuracy_at(model, part, np.random.default_rng(0).choice(EIGHTHS, len(part)), fill)
