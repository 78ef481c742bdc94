"""Scores a model that gives one row of outputs for each image."""

import dataclasses
from collections.abc import Mapping
from functools import partial

import keras
import numpy as np

from rikeras.base.progress import track_progress
from rikeras.base.sampling import sample_rows
from rikeras.base.types import Array
from rikeras.data.split import Split
from rikeras.evaluation.angles import (
    EIGHTHS,
    draw_test_angles,
    draw_test_eighths,
    list_test_angles,
    predict_at_angle,
    predict_at_random_angles,
    sort_by_nearness,
)
from rikeras.evaluation.invariance import EXACT, InvarianceResult
from rikeras.models.averaging import MeanOverTurns
from rikeras.models.backbones.frozen import FrozenFeatures
from rikeras.tasks.parts.evaluator import (
    Evaluation,
    Evaluator,
    OnUpright,
    SymmetryCheck,
    ValidationSettings,
)
from rikeras.tasks.parts.held_out import HeldOut
from rikeras.tasks.parts.metric import ImageMetric
from rikeras.tasks.parts.predictions import HeldOutRow, make_row
from rikeras.tasks.parts.report import ReportSection
from rikeras.tasks.parts.results import ResultFormat
from rikeras.tasks.parts.scores import Counts, Scores
from rikeras.tasks.parts.symmetry import Symmetry
from rikeras.tasks.parts.targets import Targets

ANGLES_IN_A_QUARTER, PARTS_OF_A_QUARTER = 12, 3
# A mean over the rotations is exact by design, and costly, so a few images are check enough.
IMAGES_CHECKED, IMAGES_CHECKED_IF_AVERAGED = 32, 2


@dataclasses.dataclass(frozen=True)
class ImageEvaluator(Evaluator):
    metric: ImageMetric
    symmetry: Symmetry
    report: ReportSection
    targets: Targets
    results: ResultFormat

    def evaluate(
        self, held_out: HeldOut, max_rotated: int | None = None, on_upright: OnUpright | None = None
    ) -> Evaluation:
        if not (split := held_out.split):
            return Evaluation(None)
        metric, outputs = self.metric, held_out.predict(0, "Testing")
        upright = self._measure(split, split.labels, outputs)
        independent = metric.count_independent(split, outputs)
        if on_upright:
            on_upright(upright, independent)
        limit = max_rotated or len(split)
        is_frozen, rows = held_out.has_layer(FrozenFeatures), sample_rows(len(split), limit)
        # A backbone gets few images at each angle, so this figure gets as many as they all would.
        any_angle_rows = sample_rows(len(split), limit * ANGLES_IN_A_QUARTER) if is_frozen else rows
        sample = held_out.select(any_angle_rows)
        rotated = self._predict_at_random_angles(sample)
        if is_frozen and (count := len(any_angle_rows) // PARTS_OF_A_QUARTER) >= len(rows):
            rows = any_angle_rows[sample_rows(len(any_angle_rows), count)]
            by_angle = self._estimate_by_angle(sample, outputs[any_angle_rows], rotated, upright)
        else:
            by_angle = self._score_by_angle(held_out.select(rows), outputs[rows])
            if is_frozen:  # The sample may be easy or hard. It tells only what each angle changes.
                by_angle = {x: self._clip(upright + y - by_angle[0]) for x, y in by_angle.items()}
        worst_angle = (min if metric.higher_is_better else max)(by_angle, key=by_angle.__getitem__)
        scores = Scores(
            upright=upright,
            any_angle=metric.measure(*rotated),
            worst=by_angle[worst_angle],
            worst_angle=worst_angle,
            by_angle=by_angle,
            eighths=float(np.mean([by_angle[angle] for angle in EIGHTHS])),
            scored=Counts(len(split), len(any_angle_rows), len(rows)),
            independent=Counts(
                independent,
                metric.count_independent(split.select(any_angle_rows), outputs[any_angle_rows]),
                metric.count_independent(split.select(rows), outputs[rows]),
            ),
            groups=None if split.link_groups() is None else len(set(split.number_groups())),
            details=metric.measure_details(*self._to_images(split, split.labels, outputs)),
        )
        by_row = dict(zip(any_angle_rows.tolist(), zip(*rotated, strict=True), strict=True))
        return Evaluation(
            scores,
            partial(self.report.collect, held_out, outputs, max_rotated),
            list_predictions=partial(self._list_predictions, held_out, outputs, by_row),
        )

    def validate(
        self,
        model: keras.Model,
        split: Split,
        settings: ValidationSettings,
        upright: float | None = None,
    ) -> dict[str, float]:
        metric, weights = self.metric, settings.weights
        if upright is None or weights is not None:
            upright = self._measure(
                split, split.labels, predict_at_angle(model, split.images, 0), weights
            )
        angles = draw_test_eighths(len(split))
        targets = self.symmetry.rotate(split.labels, angles)
        outputs = predict_at_angle(model, split.images, angles, settings.fill)
        logs = {f"val_{metric.name}_rotated": self._measure(split, targets, outputs)}
        score = (upright + self._measure(split, targets, outputs, weights)) / 2
        if settings.at_any_angle:
            targets = self.symmetry.rotate(split.labels, draw_test_angles(len(split)))
            outputs = predict_at_random_angles(model, split.images, settings.fill)
            logs[f"val_{metric.name}_any_angle"] = self._measure(split, targets, outputs)
            # The upright images count a little, since a model can learn to expect rotation's blur.
            score = (upright + 2 * self._measure(split, targets, outputs, weights)) / 3
        if settings.is_upright_only or not self.symmetry.holds_at_any_angle:
            score = upright
        # Rounded, so that equal counts tie.
        return logs | {"val_score": metric.round(score if metric.higher_is_better else -score)}

    def check_symmetry(self, check: SymmetryCheck) -> InvarianceResult | None:
        if check.held_out.has_layer(MeanOverTurns):  # The very images that were scored rotated.
            sample = check.split.sample(check.max_rotated).select(slice(IMAGES_CHECKED_IF_AVERAGED))
        else:
            sample = check.split.sample(IMAGES_CHECKED)
        model = check.held_out.models[0]
        return self.symmetry.check(model, np.asarray(sample.images), check.reflections)

    def score_trial(self, held_out: HeldOut, weights: Array) -> float:
        if self.symmetry.holds_at_any_angle:
            return self.metric.measure(*self._predict_at_random_angles(held_out), weights)
        return self._measure(held_out.split, held_out.split.labels, held_out.predict(), weights)

    def _measure(
        self, split: Split, targets: Array, outputs: Array, weights: Array | None = None
    ) -> float:
        return self.metric.measure(*self._to_images(split, targets, outputs), weights)

    def _to_images(self, split: Split, targets: Array, outputs: Array) -> tuple[Array, Array]:
        """Scores are in the units of the user's images, and not of the frame."""
        to_image = self.symmetry.to_image
        return to_image(targets, split.placements), to_image(outputs, split.placements)

    def _predict_at_random_angles(self, held_out: HeldOut) -> tuple[Array, Array]:
        """Returns the targets and the outputs."""
        split = held_out.split
        targets = self.symmetry.rotate(split.labels, draw_test_angles(len(split)))
        return self._to_images(split, targets, held_out.predict_at_random_angles())

    def _list_predictions(
        self, held_out: HeldOut, outputs: Array, rotated: Mapping[int, tuple[Array, Array]]
    ) -> list[HeldOutRow]:
        """`rotated` has a target and an output for the rows that were scored at a random angle."""
        rows, pairs = [], self._to_images(held_out.split, held_out.split.labels, outputs)
        for row, (target, output) in enumerate(zip(*pairs, strict=True)):
            result, (name, score) = (
                self.results.make_result(output),
                self.metric.score_image(target, output),
            )
            any_angle = self.metric.score_image(*rotated[row])[1] if row in rotated else None
            cells = [
                *result.cells,
                *result.details,
                (f"{name}_any_angle", any_angle),
                (name, score),
            ]
            rows.append(make_row(held_out, row, self.targets.format(target), cells))
        return rows

    def _clip(self, score: float) -> float:
        return float(np.clip(score, 0, 1 if self.metric.higher_is_better else np.inf))

    def _estimate_by_angle(
        self, sample: HeldOut, outputs: Array, rotated: tuple[Array, Array], upright: float
    ) -> dict[float, float]:
        """Scores each angle on the images whose random angles lie nearest, in any quarter.

        That takes no further view. Each image is compared with its own upright `outputs`, so it
        does not matter whether they are easy or hard.
        """
        before = self._to_images(sample.split, sample.split.labels, outputs)
        drawn, count = draw_test_angles(len(outputs)), len(outputs) // PARTS_OF_A_QUARTER
        overall = self.metric.measure(*before)

        def estimate(angle: float) -> float:
            near = sort_by_nearness(drawn, angle)[:count]
            old, new = (self.metric.measure(x[near], y[near]) for x, y in (before, rotated))
            return self._clip(overall + new - old)

        angles = list_test_angles(sample.models[0])
        in_a_quarter = {x: estimate(x) if x else upright for x in angles if x < 90}
        return {angle: in_a_quarter[round(angle % 90, 3)] for angle in angles}

    def _score_by_angle(self, held_out: HeldOut, upright: Array) -> dict[float, float]:
        """If the outputs follow quarter turns exactly, the angles past 90° repeat those below."""

        def measure(angle: float, outputs: Array) -> float:
            targets = self.symmetry.rotate(held_out.split.labels, angle)
            return self._measure(held_out.split, targets, outputs)

        checked = slice(IMAGES_CHECKED_IF_AVERAGED if held_out.has_layer(MeanOverTurns) else None)
        quarters = {angle: held_out.select(checked).predict(angle) for angle in (90, 180, 270)}
        gaps = [x - self.symmetry.rotate(upright[checked], angle) for angle, x in quarters.items()]
        is_exact = np.abs(np.divide(gaps, self.metric.output_scale)).max() < EXACT
        scores: dict[float, float] = {0: measure(0, upright)}
        if len(quarters[90]) == len(upright):
            scores |= {angle: measure(angle, outputs) for angle, outputs in quarters.items()}
        same_as = {
            angle: round(angle % 90, 3) if is_exact and angle not in scores else angle
            for angle in list_test_angles(held_out.models[0])
        }
        remaining = sorted(set(same_as.values()) - set(scores))
        for angle in track_progress(remaining, "Rotating", len(remaining), "angles"):
            scores[angle] = measure(angle, held_out.predict(angle))
        return {angle: scores[same] for angle, same in same_as.items()}
