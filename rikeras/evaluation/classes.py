"""Which classes a model gets right, and what it takes the others for."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

Z_95 = 1.96


def score_by_class(
    labels: np.ndarray, predicted: np.ndarray, class_names: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """A share of no images is None. `predicted_as` is the confusion matrix's row, less zeros."""
    rows: list[Counter[int]] = [Counter() for _ in class_names]
    for label, answer in zip(labels.tolist(), predicted.tolist(), strict=True):
        rows[label][answer] += 1
    answers = np.bincount(predicted, minlength=len(class_names)).tolist()
    return {
        name: {
            "images": row.total(),
            "precision": row[label] / answers[label] if answers[label] else None,
            "recall": row[label] / row.total() if row else None,
            "predicted_as": {class_names[answer]: count for answer, count in row.most_common()},
        }
        for label, (name, row) in enumerate(zip(class_names, rows, strict=True))
    }


def confident_mistakes(labels: np.ndarray, probabilities: np.ndarray, count: int) -> np.ndarray:
    """The rows of the wrong answers, the surest first."""
    wrong = np.flatnonzero(probabilities.argmax(axis=1) != labels)
    return wrong[np.argsort(-probabilities[wrong].max(axis=1), kind="stable")[:count]]


def interval_95(share: float, count: int) -> tuple[float, float]:
    """Wilson's interval, which holds for few images and for shares near 1."""
    pull = Z_95**2 / count
    centre, reach = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max(0, (centre - reach) / (1 + pull)), min(1, (centre + reach) / (1 + pull))


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
