"""Splits whose labels are a task's targets, ready for training."""

import dataclasses
from collections import defaultdict
from typing import NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from rikeras.base.types import Array
from rikeras.data.pipeline.augmentation import Augmentation
from rikeras.data.pipeline.batches import make_training_batches
from rikeras.data.row_hashes import hash_rows
from rikeras.data.sources.annotations import AnnotatedListing
from rikeras.data.split import Split
from rikeras.data.splitting import Splits, keep_few_labels, merge_validation_into_train
from rikeras.evaluation.angles import BATCH_SIZE
from rikeras.io.names import join_names
from rikeras.tasks.task import Task

IMAGES_TIMED, LARGE_IMAGES_TIMED, LARGE_SIDE = 8, 2, 224


class Batching(NamedTuple):
    """How training batches are drawn. `make_training_batches` explains the fields."""

    batch_size: int
    augmentation: Augmentation
    seed: int
    first_step: int = 0
    paired: bool = False
    weights: Array | None = None
    worker: int = 0
    workers: int = 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dataset(Splits):
    """A task with its data.

    Attributes:
        fractions: The shares that were to be held out, for validation and for the test.
        distilled: The training images, followed by those that a teacher labelled.
        extra: The images of --unlabelled that are learnt from.
        annotations: The shapes that were read, if the labels are shapes.
    """

    task: Task
    fractions: tuple[float, float]
    distilled: Split | None = None
    extra: Split | None = None
    annotations: AnnotatedListing | None = None

    @property
    def fitted(self) -> Split:
        """The images and targets that the model is fitted to."""
        return self.distilled or self.train

    def keep_few_labels(self, count: int, seed: int) -> Self:
        return keep_few_labels(self, count, seed, self.task.targets.stratify)

    def merge_validation(self) -> Self:
        """Returns the dataset for a model that needs no validation, and so trains on it too."""
        return merge_validation_into_train(self)

    def make_batches(self, scaling: keras.Layer, batching: Batching) -> tf.data.Dataset:
        """Returns endless augmented batches."""
        move = self.task.symmetry.move
        return make_training_batches(
            self.fitted, scaling, **batching._asdict(), transform_labels=move
        )

    @property
    def max_batch_size(self) -> int | None:
        """The largest training batch that the data can fill, if there is a limit."""
        return len(self.fitted)

    def choose_validation_batch_size(self, batch_size: int) -> int:
        return BATCH_SIZE

    def make_example(self) -> tuple[Array, Array]:
        """Returns a batch of one image and its target, for building a model's step."""
        return np.zeros((1, *self.train.images.shape[1:]), "float32"), self.train.labels[:1]

    def make_timing_batch(self) -> tuple[Array, float]:
        """Returns a batch on which to time a model, and how many of a user's images it is worth."""
        shape = self.train.images.shape[1:]
        count = IMAGES_TIMED if max(shape[:2]) <= LARGE_SIDE else LARGE_IMAGES_TIMED
        return np.resize(np.asarray(self.train.images[:count], np.float32), (count, *shape)), count

    def describe_no_data(self) -> str:
        """Says what becomes of pixels with no data, unless the user chose that."""
        if self.loader.reader.no_data is not None:
            return ""
        return (
            "Such pixels take the mean of their band in that image, unless --no_data gives "
            "another value."
        )

    def warn_of_conflicting_labels(self) -> list[str]:
        # For each image, where it was first found with each label.
        places: dict[bytes, dict[bytes, str]] = defaultdict(dict)
        for name, split in self.by_name.items():
            files = split.files or [f"{name} image {row}" for row in range(len(split))]
            rows = zip(hash_rows(split.images), hash_rows(split.labels), files, strict=True)
            for image, label, file in rows:
                places[image].setdefault(label, file)
        pairs = [" and ".join([*each.values()][:2]) for each in places.values() if len(each) > 1]
        if not pairs:
            return []
        return [
            f"Copies of one image have different labels, so one is wrong: {join_names(pairs, 3)}."
        ]
