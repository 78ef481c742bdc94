"""What a trained model learns about how far to trust it."""

import dataclasses

import keras
import numpy as np

from rikeras.base.sampling import balanced_rows
from rikeras.data.store import joined
from rikeras.evaluation.embeddings import embed
from rikeras.evaluation.novelty import MOST_REMEMBERED, Novelty
from rikeras.tasks.dataset import Dataset
from rikeras.tasks.scoring import Exam
from rikeras.training.config import TrainConfig


def calibrated(splits: Dataset, held_out: Exam, *others: keras.Model) -> Dataset:
    """It adjusts the exam's models, and the others."""
    if not (splits.task.calibrates and held_out.part):
        return splits
    task = splits.task.calibrated(held_out.part.labels, held_out.at(0), held_out.models[0])
    for model in {*held_out.models, *others}:
        task.adjust(model)
    return dataclasses.replace(splits, task=task)


def fit_novelty(model: keras.Model, splits: Dataset, config: TrainConfig) -> Novelty | None:
    if splits.task.is_dense:
        return None
    strata = splits.task.strata(splits.fitted.labels)
    rows = balanced_rows(strata, MOST_REMEMBERED, np.random.default_rng(config.seed))
    known, held_out = splits.fitted.select(rows), splits.validation.sample(MOST_REMEMBERED)
    groups = rows if (kin := known.kin(strata[rows])) is None else kin
    features = embed(model, joined(known.images, held_out.images))
    classes = known.labels if splits.task.has_classes else None
    return Novelty.fit(features[: len(rows)], groups, features[len(rows) :], classes)
