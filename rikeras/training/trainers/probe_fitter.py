"""Fits a linear probe in NumPy, and chooses its backbones, their size and its penalty."""

import functools
import math
from typing import NamedTuple

import keras
import numpy as np

from rikeras.base.sampling import sample_balanced_rows
from rikeras.base.types import Array, Json
from rikeras.config.run import Config
from rikeras.data.feature_store import StoredFeatures
from rikeras.data.pipeline.preprocessing import attach_scaling, make_resizing_layer
from rikeras.data.splitting import can_score
from rikeras.tasks.dataset import Dataset
from rikeras.tasks.parts.held_out import HeldOut
from rikeras.tasks.parts.probe import SizedBackbone
from rikeras.tasks.parts.symmetry import TWO_VIEWS_UP_TO
from rikeras.training.specs.frozen import FEW_IMAGES, Backbones, Frozen
from rikeras.training.trainers import ridge
from rikeras.training.trainers.probe_features import ProbeFeatures
from rikeras.training.validation import compute_image_weights

# The images on which backbones and penalties are compared.
SELECTION_IMAGES_A_CLASS, MIN_SELECTION_IMAGES, MAX_SELECTION_IMAGES = 5, 600, 1500
# With few images a lead is often luck, and a slower backbone would take most of the run's minute.
# A candidate must then beat the best so far by this many standard errors.
CLEAR_LEAD = 2


class Probe(NamedTuple):
    """A linear layer on the backbones' features as they are. `trials` holds each candidate's."""

    backbones: Backbones
    kernel: Array
    bias: Array
    trials: dict[Backbones, ridge.Trial]

    def describe(self) -> str:
        trial = self.trials[self.backbones]
        names = " and ".join(f"{name} at {side} pixels" for name, side in self.backbones)
        how = "Cross-validation chose" if trial.scale else "With nothing to validate on, it uses"
        return f"{how} {names}, and a penalty of {trial.penalty:g}."

    def as_record(self) -> dict[str, Json]:
        """Returns the probe's entries of metrics.json."""
        tried = [
            {
                "backbones": dict(backbones),
                "penalty": trial.penalty,
                "loss": float(trial.losses.mean()) if trial.losses.size else None,
                "chosen": backbones == self.backbones,
            }
            for backbones, trial in self.trials.items()
        ]
        return {
            "backbones": dict(self.backbones),
            "backbones_tried": tried,
            "head": self.describe(),
        }


class ProbeFitter:
    """Fits probes to any rows of the training split. Their features are fetched only once."""

    def __init__(self, dataset: Dataset, config: Config) -> None:
        self._dataset, self._config, self._task = dataset, config, dataset.task
        self._features = ProbeFeatures(dataset, config)
        self._candidates = Frozen(config).list_candidates(dataset)
        self._strata = dataset.task.targets.stratify(dataset.train.labels)
        self._groups = dataset.train.number_groups()
        wanted = SELECTION_IMAGES_A_CLASS * len(set(self._strata))
        count = int(np.clip(wanted, MIN_SELECTION_IMAGES, MAX_SELECTION_IMAGES))
        rng = np.random.default_rng(config.splits.seed)
        self.selection_rows = sample_balanced_rows(self._strata, count, rng)
        self._view_weights = self._features.weigh_views(self.selection_rows)

    def fit(self, rows: Array, only: Backbones | None = None) -> Probe:
        """Makes every choice from these rows alone. With `only`, no other backbones are tried."""
        candidates = [only] if only else self._candidates
        trials = self._try_candidates(np.intersect1d(rows, self.selection_rows), candidates)
        best = next(iter(trials))
        for candidate, trial in trials.items():
            lead = CLEAR_LEAD if len(trial.losses) < FEW_IMAGES else 0
            if is_clearly_lower(trial.losses, trials[best].losses, lead):
                best = candidate
        kernel, bias = self._solve(best, rows, trials[best].penalty)
        scale = trials[best].scale or self._task.probe.default_scale
        return Probe(best, scale * kernel, scale * bias, trials)

    def measure_losses(self) -> Array:
        """Returns the held-out images' losses on the first candidate, for comparing inputs."""
        (trial,) = self._try_candidates(self.selection_rows, self._candidates[:1]).values()
        return trial.losses

    def cross_validate(self, rows: Array, only: Backbones | None = None) -> HeldOut:
        """Returns the images that can be scored, with a model for each fold.

        With `only`, no other backbones are tried, and of many images only some are held out.
        """
        train, folds = self._dataset.train, self._make_folds(rows)
        if only and len(rows) > TWO_VIEWS_UP_TO:
            folds[~np.isin(self._groups[rows], self._groups[self.selection_rows])] = ridge.UNSCORED
        groups, is_scorable = self._groups[rows], train.is_scorable[rows]
        folds[~np.isin(groups, groups[is_scorable])] = ridge.UNSCORED
        is_scored = (folds != ridge.UNSCORED) & is_scorable
        if not can_score(train.select(rows[is_scored]), train, self._task.targets.stratify):
            return HeldOut(train.select(slice(0)), [], np.zeros(0, int))
        probes = (self.fit(rows[~is_held], only) for is_held in ridge.iter_folds(folds))
        models = [self.build_model(probe, is_stored=True) for probe in probes]
        numbers = np.unique(folds[is_scored], return_inverse=True)[1]
        return HeldOut(train.select(rows[is_scored]), models, numbers, self._config.evaluation.fill)

    def build_model(self, probe: Probe, is_stored: bool = False) -> keras.Model:
        """Returns a model on raw pixels. If `is_stored`, it reads stored features, and so is
        quick but cannot be saved."""
        stores = [self._features.open_store(backbone) for backbone in probe.backbones]
        layers = [StoredFeatures(store) if is_stored else store.backbone for store in stores]
        height, width, bands = self._dataset.train.images.shape[1:]
        images = keras.Input((height, width, bands) if height == width else (None, None, bands))
        features = keras.layers.Concatenate(name="features")([layer(images) for layer in layers])
        model = keras.Model(images, self._task.require_head()(features), name="frozen")
        dense = next(layer for layer in model.layers if isinstance(layer, keras.layers.Dense))
        dense.set_weights([probe.kernel, probe.bias])
        resizing = make_resizing_layer(self._dataset.format, model)
        model = attach_scaling(model, self._features.scaling, resizing)
        model.run_eagerly = is_stored
        return model

    def _solve(self, backbones: Backbones, rows: Array, penalty: float) -> tuple[Array, Array]:
        """Returns the kernel and the bias of ridge regression on all the views of these rows."""
        objective, source, shares = self._task.probe, self._features, self._view_weights[:, rows]
        seen = [(rows[each > 0], view) for view, each in enumerate(shares) if each.any()]
        features = objective.add_equivalents(np.vstack([source.get(backbones, *x) for x in seen]))
        wanted = np.vstack([objective.encode(source.get_targets(*x)) for x in seen])
        wanted = objective.add_equivalents(wanted)
        weights = np.resize((shares * self._weigh(rows))[shares > 0], len(wanted))

        blocks = [source.list_blocks(backbone) for backbone in backbones]
        by_backbone = np.split(features, np.cumsum([*map(sum, blocks)])[:-1], axis=1)
        means, scales = zip(*map(ridge.fit_balancing, by_backbone, blocks), strict=True)
        mean, scale = np.concatenate(means), np.concatenate(scales) / math.sqrt(len(backbones))
        has_all_views = shares.all(axis=0)
        twins = (np.cumsum(shares > 0).reshape(shares.shape) - 1)[:, has_all_views]
        features[twins] = ridge.spread_views(features[twins], shares[:, has_all_views])
        kernel, bias = ridge.fit_ridge((features - mean) * scale, wanted, weights, penalty)
        kernel = kernel * scale[:, None]
        return kernel, bias - mean @ kernel

    def _try_candidates(
        self, rows: Array, candidates: list[Backbones]
    ) -> dict[Backbones, ridge.Trial]:
        view, folds = self._task.symmetry.selection_view, self._make_folds(rows)
        targets, weights = self._features.get_targets(rows, view), self._weigh(rows)
        if (folds == ridge.UNSCORED).all():
            candidates = candidates[:1]

        @functools.cache
        def compute_products(backbone: SizedBackbone) -> Array:
            features = self._features.get([backbone], rows, view)
            mean, scale = ridge.fit_balancing(features, self._features.list_blocks(backbone))
            balanced = (features - mean) * scale
            return balanced @ balanced.T

        trials = {}
        for backbones in candidates:
            products = np.mean([*map(compute_products, backbones)], axis=0)
            trials[backbones] = ridge.try_penalties(
                self._task.probe, products, targets, weights, folds
            )
        return trials

    def _make_folds(self, rows: Array) -> Array:
        return ridge.make_folds(self._strata[rows], self._groups[rows], self._config.splits.seed)

    def _weigh(self, rows: Array) -> Array:
        if not self._config.training.class_weights:
            return np.ones(len(rows))
        return compute_image_weights(self._task, self._dataset.train.select(rows)).astype(float)


def is_clearly_lower(losses: Array, others: Array, lead: float = CLEAR_LEAD) -> bool:
    """Whether the mean loss is lower than the others' by more than `lead` standard errors."""
    gains = others - losses
    return len(gains) > 1 and gains.mean() > lead * gains.std(ddof=1) / math.sqrt(len(gains))
