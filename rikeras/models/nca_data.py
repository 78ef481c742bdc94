"""What an NCA model's `fit` does with its data: pairs classmates, and chooses the bank."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from rikeras.sampling import balanced_rows, paired_rows


class PairedBatches(keras.utils.PyDataset):
    """Batches of (images, labels) or (images, labels, weights) that hold classmates in pairs."""

    def __init__(self, arrays: tuple[np.ndarray, ...], batch_size: int) -> None:
        super().__init__()
        self._arrays, self._batch_size = arrays, batch_size
        self._rng = np.random.default_rng(np.random.randint(2**31))  # Follows Keras's seed.
        self.on_epoch_end()

    def on_epoch_end(self) -> None:
        self._rows = paired_rows(self._arrays[1], self._rng)

    def __len__(self) -> int:
        return math.ceil(len(self._rows) / self._batch_size)

    def __getitem__(self, index: int) -> tuple[np.ndarray, ...]:
        rows = self._rows[index * self._batch_size :][: self._batch_size]
        return tuple(array[rows] for array in self._arrays)


def choose_bank(source: Any, size: int, steps: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Up to `size` images and labels, balanced by class, from a tuple of arrays or from batches."""
    rng, kept = np.random.default_rng(0), []
    for arrays in _batches(source, steps):
        kept.append(arrays)
        if sum(len(labels) for _, labels in kept) > 2 * size:
            kept = [_thinned(kept, size, rng)]
    return _thinned(kept, size, rng)


def _batches(source: Any, steps: int | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    batches = [source] if isinstance(source, tuple) else itertools.islice(source, steps)
    for batch in batches:
        images, labels, weights = keras.utils.unpack_x_y_sample_weight(batch)
        images, labels = as_array(images), np.ravel(as_array(labels))
        if weights is not None and not np.all(weights):
            images, labels = (array[np.ravel(weights) != 0] for array in (images, labels))
        yield images, labels


def _thinned(batches: list[Any], size: int, rng: np.random.Generator) -> tuple[Any, Any]:
    images, labels = (
        batches[0] if len(batches) == 1 else map(np.concatenate, zip(*batches, strict=True))
    )
    rows = balanced_rows(labels, size, rng)
    return images[rows], labels[rows]


def as_array(data: Any) -> np.ndarray:
    """Takes a model's one input bare, or in a list or a dict, as Keras does."""
    leaves = keras.tree.flatten(data)
    return np.asarray(leaves[0] if len(leaves) == 1 and np.ndim(leaves[0]) else data)
