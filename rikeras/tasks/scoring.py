"""A task's score for a model, at any angle."""

from typing import Any

import numpy as np

from rikeras.base.arguments import Model
from rikeras.base.progress import with_progress
from rikeras.data.feeding.augmentation import Change
from rikeras.data.parts import Part
from rikeras.evaluation.angles import ANGLES, EIGHTHS, outputs_at
from rikeras.tasks.base import Task


def targets_at(task: Task, part: Part, degrees: Any) -> Any:
    """At one angle, or at one angle for each image."""
    if task.answer_stays:
        return part.labels
    change = Change.turning(np.broadcast_to(degrees, len(part)))
    return np.asarray(task.move(np.asarray(part.labels), change))


def score_at(task: Task, model: Model, part: Part, degrees: Any, fill: str = "nearest") -> float:
    outputs = outputs_at(model, part.images, degrees, fill)
    return task.measure(targets_at(task, part, degrees), outputs)


def score(
    task: Task, model: Model, part: Part, fill: str = "nearest", turned_limit: int | None = None
) -> tuple[dict[str, Any], np.ndarray]:
    """The scores of metrics.json, and the upright outputs. Up to `turned_limit` images turn."""
    outputs, some = outputs_at(model, part.images, 0), part.sample(turned_limit or len(part))
    upright = task.measure(part.labels, outputs)
    by_angle = {
        angle: score_at(task, model, some, angle, fill) if angle or some is not part else upright
        for angle in with_progress(ANGLES, "Turning", len(ANGLES), "angles")
    }
    return {
        f"{task.score}_upright": upright,
        f"{task.score}_rotated": float(np.mean([by_angle[angle] for angle in EIGHTHS])),
        f"{task.score}_by_angle": {f"{angle:g}": value for angle, value in by_angle.items()},
        **task.details(part.labels, outputs),
    }, outputs
