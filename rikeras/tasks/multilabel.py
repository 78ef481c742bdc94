"""Any number of classes for each image."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from rikeras.base.arguments import InputError, Model, Tensor
from rikeras.data.parts import Part
from rikeras.data.sources.columns import Sheet
from rikeras.data.sources.names import label_key, listed
from rikeras.data.sources.tags import example_of_list, read_tags
from rikeras.tasks.base import Parts, gallery
from rikeras.tasks.tabled import Tabled, as_numbers, from_table

USUAL_THRESHOLD, LEAST_TO_CHOOSE = 0.5, 3  # Images with the label, and as many without.
GAINS = (1, 20)


class Multilabel(Tabled):
    """Several labels."""

    score, higher_is_better = "mean_average_precision", True
    output, template = "probabilities", "tasks/multilabel.html"
    usual_gain, calibrates = 4.0, True

    @classmethod
    def resembles(cls, heading: str, cells: Sequence[str]) -> str:
        cell = example_of_list(heading, cells)
        return cell and f"lists, such as {cell!r}"

    def read_labels(self, sheet: Sheet, table: Path) -> Sequence[Any]:
        return read_tags(sheet, table, self.names)

    def learn(self, parts: Parts, source: str) -> Self:
        lists = _as_lists(labels := parts["train"].labels, "train")
        spellings = Counter(name for each in lists for name in each)
        usual = {label_key(name): name for name, _ in spellings.most_common()[::-1]}
        # An array's columns keep their places, even those that no image has.
        names = [*map(str, range(labels.shape[1]))] if labels.ndim == 2 else sorted(usual.values())
        task = self.replace(names=names)
        if not np.ptp(targets := task.targets(labels, "train"), axis=0).any():
            raise InputError("Every training image has the same labels, so nothing can be learnt.")
        return task.replace(learnt={"images": targets.sum(axis=0, dtype=int).tolist()})

    def targets(self, labels: Any, part: str) -> np.ndarray:
        lists, known = _as_lists(labels, part), [*map(label_key, self.names)]
        if new := sorted({name for each in lists for name in each if label_key(name) not in known}):
            raise InputError(f"The {part} part has labels that no training image has: {new[:10]}.")
        return np.array([np.isin(known, [*map(label_key, each)]) for each in lists], np.float32)

    def text(self, target: np.ndarray) -> str:
        return "|".join(name for name, is_on in zip(self.names, target, strict=True) if is_on)

    def strata(self, targets: Any) -> np.ndarray:
        """Each image's rarest label, so that every part gets its share of those."""
        rarity = np.asarray(targets) / np.maximum(1, self.learnt["images"])
        return np.where(rarity.any(axis=1), rarity.argmax(axis=1), len(self.names))

    def describe(self, parts: Parts) -> list[str]:
        counts = [
            np.sum(np.c_[x.labels, ~x.labels.any(axis=1)], axis=0, dtype=int)
            for x in parts.values()
        ]
        rows = zip([*self.names, "(no label)"], *counts, strict=True)
        lines = (f"{a:8,}{b:12,}{c:8,}  {name}" for name, a, b, c in rows)
        return [f"{'Train':>8}{'Validation':>12}{'Test':>8}  Label", *lines]

    def __str__(self) -> str:
        return f"{len(self.names)} labels"

    def warnings(self, parts: Parts) -> list[str]:
        untested = np.array(self.names)[~parts["test"].labels.any(axis=0)].tolist()
        is_partial = untested and parts["test"]
        return [f"These labels have no test image: {listed(untested)}."] if is_partial else []

    def head(self, features: Tensor) -> Tensor:
        from keras.layers import Dense

        return Dense(len(self.names), "sigmoid", dtype="float32", name="probabilities")(features)

    def compile(self, model: Model, optimizer: Any, label_smoothing: float) -> Model:
        from keras.metrics import AUC

        from rikeras.models.common import compiled

        area = AUC(curve="PR", name=self.score, multi_label=True, num_labels=len(self.names))
        return compiled(model, optimizer, "binary_crossentropy", area)

    def encode(self, targets: Any) -> np.ndarray:
        return 2 * np.asarray(targets, float) - 1

    def fit_gain(self, scores: np.ndarray, targets: Any, weights: Any) -> tuple[float, np.ndarray]:
        from scipy.optimize import minimize_scalar

        def losses(gain: float) -> np.ndarray:
            return weights * np.logaddexp(0, -gain * scores * self.encode(targets)).mean(axis=1)

        gain = minimize_scalar(lambda x: losses(x).mean(), bounds=GAINS, options={"xatol": 0.01}).x
        return float(gain), losses(gain)

    def calibrated(self, targets: Any, outputs: np.ndarray, model: Any = None) -> Self:
        thresholds = [*map(best_threshold, targets.T, outputs.T)]
        return self.replace(learnt={**self.learnt, "thresholds": thresholds})

    @property
    def thresholds(self) -> np.ndarray:
        return np.broadcast_to(self.learnt.get("thresholds", USUAL_THRESHOLD), len(self.names))

    def as_targets(self, outputs: np.ndarray) -> np.ndarray:
        return outputs >= self.thresholds

    def measure(self, targets: Any, outputs: np.ndarray, weights: Any = None) -> float:
        found = [each for each in _average_precisions(targets, outputs) if each is not None]
        return float(np.mean(found or [0]))

    def details(self, targets: Any, outputs: np.ndarray) -> dict[str, Any]:
        """A share of no images is None."""
        answers, areas = outputs >= self.thresholds, _average_precisions(targets, outputs)
        right, given, true = (x.sum(0, int).tolist() for x in (answers * targets, answers, targets))
        by_class = {
            name: {
                "images": true[n],
                "precision": right[n] / given[n] if given[n] else None,
                "recall": right[n] / true[n] if true[n] else None,
                "average_precision": areas[n],
                "threshold": float(self.thresholds[n]),
            }
            for n, name in enumerate(self.names)
        }
        return {"by_class": by_class}

    def doubts(self, scores: Mapping[str, Any]) -> list[str]:
        """Guessing gives each label the average precision of its share of the images."""
        if not (
            counts := [x["images"] for x in scores.get("by_class", {}).values() if x["images"]]
        ):
            return []
        chance = np.mean(counts) / scores["scored"]["upright"]
        if scores[f"{self.score}_upright"] >= chance + 0.2 * (1 - chance):
            return []
        return ["This model is hardly better than guessing. Check the labels, or add images."]

    def shown(self, score: float | None) -> str:
        return "-" if score is None else f"{score:.3f}"

    def describe_scores(self, scores: Mapping[str, Any]) -> list[str]:
        rows = (
            f"{x['images']:7,}{self.percent(x['precision']):>11}{self.percent(x['recall']):>8}  {n}"
            for n, x in scores["by_class"].items()
        )
        return ["\n Images  Precision  Recall  Label", *rows, *super().describe_scores(scores)]

    def report(self, test: Part, outputs: np.ndarray) -> dict[str, Any]:
        answers = outputs >= self.thresholds
        errors = np.where(answers != test.labels, np.abs(outputs - test.labels), 0).max(axis=1)
        wrong = np.argsort(-errors, kind="stable")[: np.count_nonzero(errors)]
        return {"answers": answers} | gallery(test, wrong)

    @property
    def columns(self) -> Sequence[str]:
        return ["labels", *(f"p_{name}" for name in self.names)]

    def cells(self, output: np.ndarray) -> Sequence[str | float]:
        return [self.text(output >= self.thresholds), *output.tolist()]


def best_threshold(truth: np.ndarray, probabilities: np.ndarray) -> float:
    """That with the highest F1, halfway between two of the probabilities."""
    from sklearn.metrics import precision_recall_curve

    if not LEAST_TO_CHOOSE <= truth.sum() <= len(truth) - LEAST_TO_CHOOSE:
        return USUAL_THRESHOLD
    precision, recall, values = precision_recall_curve(truth, probabilities)
    best = np.argmax((precision * recall / np.maximum(precision + recall, 1e-9))[:-1])
    return (float(values[best]) + float(values[best - 1] if best else 0)) / 2


def _average_precisions(targets: np.ndarray, outputs: np.ndarray) -> list[float | None]:
    from sklearn.metrics import average_precision_score

    pairs = zip(targets.T, outputs.T, strict=True)
    return [float(average_precision_score(*each)) if each[0].any() else None for each in pairs]


def _as_lists(labels: np.ndarray, part: str) -> list[list[str]]:
    if lists := from_table(labels):
        return lists
    if labels.ndim != 2 or not np.isin(as_numbers(labels, part)[1], (0, 1)).all():
        raise InputError(f"y_{part} must hold a row of 0s and 1s for each image.")
    return [[*map(str, np.flatnonzero(row))] for row in labels]
