"""The interface through which a model is scored."""

import abc
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

import keras

from rikeras.base.types import Array, Json
from rikeras.data.split import Split
from rikeras.evaluation.invariance import InvarianceResult
from rikeras.tasks.parts.held_out import HeldOut
from rikeras.tasks.parts.predictions import HeldOutRow
from rikeras.tasks.parts.scores import Scores

OnUpright: TypeAlias = Callable[[float, float], None]  # Takes a score, and its count of images.


class Evaluation(NamedTuple):
    """What a task measured on the held-out images.

    Attributes:
        scores: None if the images could not be scored.
        collect_report: Fills the task's template.
        why_no_score: The task's own reason for that, which follows "because".
        details: Entries of metrics.json that were measured though there is no score.
        list_predictions: Gives the rows of predictions.csv.
    """

    scores: Scores | None
    collect_report: Callable[[], Mapping[str, object]] = dict
    why_no_score: str = ""
    details: Mapping[str, Json] = MappingProxyType({})
    list_predictions: Callable[[], Sequence[HeldOutRow]] = list


class ValidationSettings(NamedTuple):
    """How the score that chooses an epoch is measured.

    Attributes:
        weights: Each image's weight, if the classes are weighted.
        at_any_angle: Whether the images are also scored at random angles, beside multiples of 45°.
        is_upright_only: Whether rotated images are only logged, and have no say.
    """

    fill: str
    weights: Array | None
    at_any_angle: bool
    is_upright_only: bool


class SymmetryCheck(NamedTuple):
    """What a symmetry check may draw on: a split's images, or one `example` from training."""

    held_out: HeldOut
    split: Split
    example: Array
    max_rotated: int
    reflections: bool


class Evaluator(abc.ABC):
    @abc.abstractmethod
    def evaluate(
        self, held_out: HeldOut, max_rotated: int | None = None, on_upright: OnUpright | None = None
    ) -> Evaluation:
        """Scores all the images upright, and up to `max_rotated` of them at each angle."""

    def validate(
        self,
        model: keras.Model,
        split: Split,
        settings: ValidationSettings,
        upright: float | None = None,
    ) -> dict[str, float]:
        """Returns entries for an epoch's logs, with a `val_score` that is higher if better.

        `upright` is the unweighted score that Keras has already measured, if it has. With no
        `val_score`, training keeps the weights of its last epoch.
        """
        return {}

    @abc.abstractmethod
    def check_symmetry(self, check: SymmetryCheck) -> InvarianceResult | None: ...

    def score_trial(self, held_out: HeldOut, weights: Array) -> float:
        """Returns the one score by which model selection compares two kinds of model."""
        scores = self.evaluate(held_out).scores
        return scores.any_angle if scores else float("nan")
