"""Scores an anomaly detector on good and bad images, upright and rotated."""

import dataclasses
import math
from collections import defaultdict
from functools import partial
from pathlib import Path

import keras
import numpy as np

from rikeras.base.progress import track_progress
from rikeras.base.sampling import sample_balanced_rows
from rikeras.base.tf32 import without_tf32
from rikeras.base.types import Array, Json
from rikeras.data.split import Split
from rikeras.evaluation.angles import draw_test_angles, rotate_with_pillow, sort_by_nearness
from rikeras.evaluation.invariance import InvarianceResult
from rikeras.geometry.resizing import resize
from rikeras.io.images import Reader
from rikeras.tasks.anomaly.labels import find_defect_mask
from rikeras.tasks.anomaly.maps import enlarge_map
from rikeras.tasks.anomaly.metrics import count_decisions, describe_decisions, measure_auroc
from rikeras.tasks.anomaly.report import collect_test_report
from rikeras.tasks.anomaly.state import BAD, GOOD, AnomalyState
from rikeras.tasks.parts.evaluator import (
    Evaluation,
    Evaluator,
    OnUpright,
    SymmetryCheck,
)
from rikeras.tasks.parts.held_out import HeldOut
from rikeras.tasks.parts.predictions import HeldOutRow, make_row
from rikeras.tasks.parts.scores import Counts, Scores

ANGLES = (22.5, 45.0, 67.5)  # A quarter turn changes nothing, so these stand for twelve.
MAX_PIXELS_SCORED, MAX_MASK_SIDE = 8_000_000, 256


@dataclasses.dataclass(frozen=True)
class AnomalyEvaluator(Evaluator):
    state: AnomalyState

    def evaluate(
        self, held_out: HeldOut, max_rotated: int | None = None, on_upright: OnUpright | None = None
    ) -> Evaluation:
        if not (split := held_out.split):
            return Evaluation(None, why_no_score="no image is known to be bad")
        maps = _predict(held_out.models[0], split, np.zeros(len(split)), "Testing")
        targets, values = split.labels, maps.max(axis=(1, 2))
        details = count_decisions(targets, values, self.state.threshold)
        details["detection_by_kind"] = self._count_by_kind(split, values)
        details["pixel_auroc"] = self._measure_pixels(split, maps)
        collect = partial(collect_test_report, split, maps, self.state)
        rows = partial(self._list_predictions, held_out, values)
        if math.isnan(upright := measure_auroc(targets, values)):
            why = "AUROC needs both good and bad images that were not learnt from"
            why += f". At the threshold, {describe_decisions(details)}"
            return Evaluation(None, collect, why, details, rows)
        if on_upright:
            on_upright(upright, _count_rarer_groups(split))
        scores = self._score_rotated(held_out, values, max_rotated, details)
        return Evaluation(scores, collect, list_predictions=rows)

    def check_symmetry(self, check: SymmetryCheck) -> InvarianceResult | None:
        return None

    def _score_rotated(
        self, held_out: HeldOut, values: Array, max_rotated: int | None, details: dict[str, Json]
    ) -> Scores:
        split, limit = held_out.split, max(2, max_rotated or len(values))
        upright = measure_auroc(split.labels, values)

        def predict(rows: Array, angles: Array) -> Array:
            maps = _predict(held_out.models[0], split.select(rows), angles, "Rotating")
            return maps.max(axis=(1, 2))

        def measure(rows: Array, rotated: Array) -> float:
            """A sample may be easy or hard, so it tells only what the rotation changes."""
            before, after = (measure_auroc(split.labels[rows], x) for x in (values[rows], rotated))
            return float(np.clip(upright + after - before, 0, 1))

        few, many = (
            sample_balanced_rows(split.labels, count, np.random.default_rng(0))
            for count in (limit, limit * len(ANGLES))
        )
        drawn = draw_test_angles(len(many))
        rotated, quarter = predict(many, drawn), {0.0: upright}
        counts, wanted = (np.bincount(split.labels[rows]) for rows in (many, few))
        has_enough = (counts >= wanted * len(ANGLES)).all()
        for angle in ANGLES:
            if has_enough:  # Those whose random angles lie nearest take no further view.
                near = _find_nearest_angles(drawn, split.labels[many], angle)
                few = many[near]
                quarter[angle] = measure(few, rotated[near])
            else:
                quarter[angle] = measure(few, predict(few, np.full(len(few), angle)))
        decisions = count_decisions(split.labels[many], rotated, self.state.threshold)
        return Scores(
            upright=upright,
            any_angle=measure(many, rotated),
            worst=min(quarter.values()),
            worst_angle=min(quarter, key=quarter.__getitem__),
            by_angle={turn + x: quarter[x] for turn in (0, 90, 180, 270) for x in quarter},
            scored=Counts(len(split), len(many), len(few)),
            independent=Counts(
                *(_count_rarer_groups(split.select(x)) for x in (slice(None), many, few))
            ),
            details=details | {"rotated": decisions},
        )

    def _list_predictions(self, held_out: HeldOut, scores: Array) -> list[HeldOutRow]:
        rows = []
        for row, (truth, score) in enumerate(
            zip(held_out.split.labels.tolist(), scores.tolist(), strict=True)
        ):
            anomalous = score > self.state.threshold
            cells = [("anomalous", anomalous), ("score", score), ("correct", anomalous == truth)]
            rows.append(make_row(held_out, row, truth, cells))
        return rows

    def _count_by_kind(self, split: Split, values: Array) -> dict[str, Json]:
        """A kind is a folder of bad images."""
        found = defaultdict(list)
        for path, target, value in zip(split.files, split.labels, values, strict=False):
            if target == BAD:
                found[Path(path).parent.name].append(value > self.state.threshold)
        return {kind: {"images": len(x), "found": int(sum(x))} for kind, x in found.items()}

    def _measure_pixels(self, split: Split, maps: Array) -> float | None:
        """Returns AUROC over the pixels of the good images, and of the bad ones with masks."""
        side = min(MAX_MASK_SIDE, math.isqrt(MAX_PIXELS_SCORED // len(split)))
        truth, predicted = [], []
        for row, path in enumerate(split.files):
            mask = np.zeros((side, side), bool)
            if split.labels[row] == BAD:
                if not (mask_path := find_defect_mask(Path(path))):
                    continue
                pixels = Reader().read(mask_path)[..., :3].max(axis=2, keepdims=True) > 0
                mask = resize(pixels, side, side)[..., 0] >= 0.5
            truth.append(mask.ravel())
            predicted.append(enlarge_map(maps[row], mask.shape, side * self.state.cell).ravel())
        if not np.any(truth):
            return None
        return measure_auroc(np.concatenate(truth), np.concatenate(predicted))


@without_tf32()
def _predict(model: keras.Model, split: Split, angles: Array, description: str) -> Array:
    """Predicts one image at a time, since each has large maps in four rotations."""
    maps = []
    for row in track_progress(range(len(split)), description, len(split), "images"):
        image = split.images[row]
        image = rotate_with_pillow(image, angles[row]) if angles[row] else image
        maps.append(model.predict_on_batch(np.float32(image[None]))[0])
    return np.array(maps)


def _find_nearest_angles(drawn: Array, labels: Array, angle: float) -> Array:
    """Picks the third of the good images, and of the bad, that lie nearest in any quarter."""
    order = sort_by_nearness(drawn, angle)
    by_kind = (order[labels[order] == kind] for kind in (GOOD, BAD))
    return np.concatenate([rows[: math.ceil(len(rows) / len(ANGLES))] for rows in by_kind])


def _count_rarer_groups(split: Split) -> int:
    groups = split.number_groups()
    return min(len(set(groups[split.labels == kind])) for kind in (GOOD, BAD))
