"""One file, replaced whole after each epoch, from which training goes on exactly."""

import hashlib
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from rikeras.arguments import InputError
from rikeras.data.splits import Splits
from rikeras.data.store import chunks
from rikeras.files import written_whole

History = list[dict[str, float]]


class Checkpoint:
    """Holds every variable: weights, optimizers, and the random state that Keras's files omit.

    `restore` also fills `best_weights`, if any were saved.
    """

    def __init__(self, path: Path, model: keras.Model, splits: Splits) -> None:
        self._path, self._model = path, model
        self.best_weights: list[np.ndarray] = []
        digest = hashlib.sha256(json.dumps(splits.class_names).encode())
        for array in (splits.train.images, splits.train.labels, splits.unlabelled):
            for chunk in () if array is None else chunks(array):
                digest.update(np.ascontiguousarray(chunk).data)
        self._data = digest.hexdigest()

    def _variables(self) -> list[keras.Variable]:
        model = self._model
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_weights)
        optimizers = [model.optimizer, getattr(model, "phase2_optimizer", None)]
        return model.variables + [v for each in optimizers if each for v in each.variables]

    def save(self, history: History, best_weights: Sequence[np.ndarray] = ()) -> None:
        arrays: dict[str, Any] = {f"best_{n}": each for n, each in enumerate(best_weights)}
        with written_whole(self._path) as draft:
            np.savez(
                draft, *self._variables(), history=json.dumps(history), data=self._data, **arrays
            )

    def restore(self) -> History:
        """The epochs that are done; none if there is no checkpoint."""
        if not self._path.exists():
            return []
        try:
            with np.load(self._path) as file:
                if file["data"] != self._data:
                    raise ValueError("the training images or labels have changed since")
                for number, variable in enumerate(self._variables()):
                    variable.assign(file[f"arr_{number}"])
                count = sum(name.startswith("best_") for name in file)
                self.best_weights = [file[f"best_{number}"] for number in range(count)]
                return json.loads(str(file["history"]))
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(
                f"Cannot resume from {self._path}: {error}. Delete it to start again, or give "
                "another --output_dir."
            ) from error
