"""Runs `model.fit` as a config describes, and keeps each epoch's figures."""

import contextlib
import math
import sys
import time
from collections.abc import Sequence
from typing import Any

import keras

from rikeras.arguments import InputError
from rikeras.data.batches import ordered_batches, training_batches
from rikeras.data.scaling import with_scaling
from rikeras.data.splits import Splits
from rikeras.evaluation.angles import BATCH_SIZE, accuracy_at_random_eighths
from rikeras.training.checkpoint import Checkpoint, History
from rikeras.training.config import TrainConfig
from rikeras.training.recipes import steps_per_epoch


class EpochLog(keras.callbacks.Callback):
    """Keeps each epoch's logs and duration, saves the checkpoint, and stops a diverged run."""

    def __init__(self, checkpoint: Checkpoint | None) -> None:
        super().__init__()
        self._checkpoint = checkpoint
        self.history = checkpoint.restore() if checkpoint else []

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._start = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not all(map(math.isfinite, logs.values())):
            raise InputError(f"The loss diverged in epoch {epoch + 1}; lower --learning_rate.")
        self.history.append({**logs, "seconds": time.perf_counter() - self._start})
        if self._checkpoint:
            self._checkpoint.save(self.history)


def fit_model(
    model: keras.Model,
    scaling: keras.Layer,
    splits: Splits,
    config: TrainConfig,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    checkpoint: Checkpoint | None = None,
) -> History:
    """Trains, with progress on standard error, and returns each epoch's figures."""
    assert config.batch_size
    validation, log = splits.validation, EpochLog(checkpoint)
    done, steps = len(log.history), steps_per_epoch(config, splits)
    on_pixels = with_scaling(model, scaling)

    def score_turned(epoch: int, logs: dict[str, float]) -> None:
        if validation:
            score = accuracy_at_random_eighths(on_pixels, validation, config.fill)
            logs["val_accuracy_rotated"] = score

    with contextlib.redirect_stdout(sys.stderr):
        if done:
            print(f"Resuming after epoch {done}")
        model.fit(
            training_batches(
                splits.train,
                scaling,
                config.batch_size,
                config.augmentation,
                config.seed,
                done * steps,
            ),
            epochs=config.epochs,
            initial_epoch=done,
            steps_per_epoch=steps,
            validation_data=ordered_batches(validation, scaling, BATCH_SIZE)
            if validation
            else None,
            callbacks=[
                keras.callbacks.LambdaCallback(on_epoch_end=score_turned),
                *callbacks,
                log,
                keras.callbacks.ProgbarLogger(),  # Last, so that it shows what the others add.
            ],
            shuffle=False,
            verbose=1 if sys.stderr.isatty() else 2,
        )
    return log.history
