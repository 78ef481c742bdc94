"""How often a model is right when its images are turned."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from rikeras.base.arguments import Tensor
from rikeras.base.progress import with_progress
from rikeras.data.parts import Part
from rikeras.evaluation.classes import score_by_class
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


def probabilities_at(
    model: keras.Model, part: Part, degrees: Any, fill: str = "nearest"
) -> np.ndarray:
    """(images, classes), at one angle, or at one angle for each image."""
    batches = []
    for start in range(0, len(part), BATCH_SIZE):
        rows = slice(start, start + BATCH_SIZE)
        angles = degrees[rows] if np.ndim(degrees) else degrees
        batches.append(model.predict_on_batch(turn_for(model, part.images[rows], angles, fill)))
    return np.concatenate(batches)


def is_correct(model: keras.Model, part: Part, degrees: Any, fill: str = "nearest") -> np.ndarray:
    return probabilities_at(model, part, degrees, fill).argmax(axis=1) == part.labels


def accuracy_at(model: keras.Model, part: Part, degrees: Any, fill: str = "nearest") -> float:
    return float(is_correct(model, part, degrees, fill).mean())


def score(
    model: keras.Model,
    part: Part,
    class_names: Sequence[str],
    fill: str = "nearest",
    turned_limit: int | None = None,
) -> tuple[dict[str, Any], np.ndarray]:
    """`score_by_angle` with `by_class` added, and the probabilities of the images as they are."""
    probabilities = probabilities_at(model, part, 0)
    predicted = probabilities.argmax(axis=1)
    upright = float(np.mean(predicted == part.labels))
    scores = score_by_angle(model, part, fill, turned_limit, upright)
    return scores | {"by_class": score_by_class(part.labels, predicted, class_names)}, probabilities


def score_by_angle(
    model: keras.Model,
    part: Part,
    fill: str = "nearest",
    turned_limit: int | None = None,
    upright: float | None = None,
) -> dict[str, Any]:
    """The three accuracies of `metrics.json`. At most `turned_limit` images are turned."""
    some = part.sample(turned_limit or len(part))
    upright = accuracy_at(model, part, 0) if upright is None else upright
    by_angle = {
        angle: accuracy_at(model, some, angle, fill) if angle or some is not part else upright
        for angle in with_progress(ANGLES, "Turning", len(ANGLES), "angles")
    }
    return {
        "accuracy_upright": upright,
        "accuracy_rotated": float(np.mean([by_angle[angle] for angle in EIGHTHS])),
        "accuracy_by_angle": {f"{angle:g}": value for angle, value in by_angle.items()},
    }


def random_eighths(count: int) -> np.ndarray:
    return np.random.default_rng(0).choice(EIGHTHS, count)


def accuracy_at_random_eighths(model: keras.Model, part: Part, fill: str = "nearest") -> float:
    """The thesis's score: each image is turned once, always by the same multiple of 45°."""
    return accuracy_at(model, part, random_eighths(len(part)), fill)
