"""How unlike the training images an image is, from its distance to the nearest of them."""

import dataclasses
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rikeras.base.arguments import Tensor
from rikeras.base.files import written_whole

MOST_REMEMBERED, NEIGHBOURS = 1000, 5
FLAGGED_SHARE, LEAST_HELD_OUT = 0.05, 19
LEAST_VARIANCE = 0.01  # Of the mean variance. A feature that hardly varies must not decide alone.


@dataclasses.dataclass(frozen=True)
class Novelty:
    """Standardised features of training images, and the distance from each that scores 1."""

    mean: np.ndarray
    scale: np.ndarray
    points: np.ndarray
    reach: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, groups: np.ndarray, held_out: Any = ()) -> "Novelty":
        """About 5% of ordinary images then score above 1.

        Those are `held_out` if there are enough, and else each image against the other groups.
        """
        variance = features.var(axis=0, dtype=float)
        scale = 1 / np.sqrt(variance + LEAST_VARIANCE * variance.mean() + 1e-20)
        mean, scale = features.mean(axis=0), scale.astype("f4")
        points = ((features - mean) * scale).astype("f2").astype("f4")  # As they are saved.
        own = _distances(points, points, np, np.square(points).sum(axis=1))
        is_kin = groups[:, None] == groups if len(set(groups)) > 1 else np.eye(len(own), dtype=bool)
        own = np.where(is_kin, np.inf, own)
        nearest = np.ma.masked_invalid(np.sort(own)[:, :NEIGHBOURS]).mean(axis=1).filled(1)
        # Where images crowd, as blank water does, a short step is already a long one.
        reach = np.sqrt(nearest + 1e-3 * nearest.mean() + 1e-6).astype("f4")
        usual = np.nan_to_num((own / reach).min(axis=1), posinf=1)
        if len(held_out) >= LEAST_HELD_OUT:
            usual = cls(mean, scale, points, reach).score(held_out)
        limit = np.quantile(usual, 1 - FLAGGED_SHARE, method="weibull")
        return cls(mean, scale, points, reach * np.float32(max(limit, 1e-3)))

    def score(self, features: Tensor, ops: Any = np) -> Tensor:
        """`ops` is `keras.ops` within a graph."""
        return ops.min(self.against_each(features, ops), axis=1)

    def against_each(self, features: Tensor, ops: Any = np) -> Tensor:
        queries = (features - self.mean) * self.scale
        return _distances(queries, self.points, ops, self.squares) / self.reach

    @cached_property
    def squares(self) -> np.ndarray:
        return np.square(self.points).sum(axis=1)

    def save(self, path: Path) -> None:
        with written_whole(path) as draft:
            points = self.points.astype("f2")
            np.savez(draft, mean=self.mean, scale=self.scale, points=points, reach=self.reach)

    @classmethod
    def load(cls, path: Path) -> "Novelty":
        with np.load(path) as file:
            return cls(**{name: array.astype("f4") for name, array in file.items()})


def _distances(queries: Tensor, points: np.ndarray, ops: Any, squares: np.ndarray) -> Tensor:
    lengths = ops.sum(ops.square(queries), axis=1)[:, None] + squares
    return ops.sqrt(ops.maximum(lengths - 2 * ops.matmul(queries, points.T), 0))
