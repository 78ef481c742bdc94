"""One file, replaced whole after each epoch, from which training goes on exactly."""

import hashlib
import json
import os
import zipfile
from pathlib import Path

import keras
import numpy as np

from rikeras.arguments import InputError
from rikeras.data.splits import Splits

History = list[dict[str, float]]


class Checkpoint:
    """Holds every variable: weights, optimizers, and the random state that Keras's files omit."""

    def __init__(self, path: Path, model: keras.Model, splits: Splits) -> None:
        self._path, self._model = path, model
        digest = hashlib.sha256(json.dumps(splits.class_names).encode())
        for array in (splits.train.images, splits.train.labels, splits.unlabelled):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        self._data = digest.hexdigest()

    def _variables(self) -> list[keras.Variable]:
        model = self._model
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_weights)
        optimizers = [model.optimizer, getattr(model, "phase2_optimizer", None)]
        return model.variables + [v for each in optimizers if each for v in each.variables]

    def save(self, history: History) -> None:
        draft = self._path.with_suffix(".partial")
        with draft.open("wb") as file:
            np.savez(file, *self._variables(), history=json.dumps(history), data=self._data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path)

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
                return json.loads(str(file["history"]))
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(
                f"Cannot resume from {self._path}: {error}. Delete it to start again, or give "
                "another --output_dir."
            ) from error
