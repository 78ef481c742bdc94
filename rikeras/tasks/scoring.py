"""A task's score for a model, at any angle."""

from typing import Any

import numpy as np

from rikeras.base.arguments import Model
from rikeras.base.progress import with_progress
from rikeras.data.feeding.augmentation import Change
from rikeras.data.parts import Part
from rikeras.evaluation.angles import (
    EIGHTHS,
    angles_for,
    outputs_at,
    outputs_at_any_angle,
    random_angles,
)
from rikeras.tasks.base import Task

EXACT = 1e-5


def targets_at(task: Task, part: Part, degrees: Any) -> Any:
    """At one angle, or at one angle for each image."""
    if task.answer_stays:
        return part.labels
    change = Change.turning(np.broadcast_to(degrees, len(part)))
    return np.asarray(task.move(np.asarray(part.labels), change))


def score_at(task: Task, model: Model, part: Part, degrees: Any, fill: str = "nearest") -> float:
    outputs = outputs_at(model, part.images, degrees, fill)
    return task.measure(targets_at(task, part, degrees), outputs)


def score_at_any_angle(task: Task, model: Model, part: Part, fill: str = "nearest") -> float:
    """Each image is turned once, by a uniformly random angle."""
    targets = targets_at(task, part, random_angles(len(part)))
    return task.measure(targets, outputs_at_any_angle(model, part.images, fill))


def scores_by_angle(
    task: Task, model: Model, part: Part, upright: np.ndarray, fill: str = "nearest"
) -> dict[float, float]:
    """If the quarter turns change no output, the angles past 90° repeat those below it."""
    quarters = {0: upright} | {a: outputs_at(model, part.images, a, fill) for a in (90, 180, 270)}
    scores = {a: task.measure(targets_at(task, part, a), each) for a, each in quarters.items()}
    is_exact = task.answer_stays and np.ptp([*quarters.values()], axis=0).max() < EXACT
    same_as = {a: round(a % 90, 3) if is_exact and a % 90 else a for a in angles_for(model)}
    new: Any = sorted(set(same_as.values()) - set(scores))
    for angle in with_progress(new, "Turning", len(new), "angles"):
        scores[angle] = score_at(task, model, part, angle, fill)
    return {angle: scores[same] for angle, same in same_as.items()}  # type: ignore[index]


def score(
    task: Task, model: Model, part: Part, fill: str = "nearest", turned_limit: int | None = None
) -> tuple[dict[str, Any], np.ndarray]:
    """The scores of metrics.json, and the upright outputs. Up to `turned_limit` images turn."""
    outputs, some = outputs_at(model, part.images, 0), part.sample(turned_limit or len(part))
    upright = outputs if some is part else outputs_at(model, some.images, 0)
    by_angle = scores_by_angle(task, model, some, upright, fill)
    worst = (min if task.higher_is_better else max)(by_angle, key=by_angle.__getitem__)
    return {
        f"{task.score}_any_angle": score_at_any_angle(task, model, some, fill),
        f"{task.score}_worst_angle": by_angle[worst],
        "worst_angle": worst,
        f"{task.score}_upright": task.measure(part.labels, outputs),
        f"{task.score}_rotated": float(np.mean([by_angle[angle] for angle in EIGHTHS])),
        f"{task.score}_by_angle": {f"{angle:g}": value for angle, value in by_angle.items()},
        **task.details(part.labels, outputs),
    }, outputs
