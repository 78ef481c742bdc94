"""Each model's defaults, and the compiled model that a config describes."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import keras

from rikeras.data.splits import Splits
from rikeras.models import build_baseline_model, build_rif_model
from rikeras.models.common import compile_classifier
from rikeras.models.phases import phase2_start
from rikeras.training.config import TrainConfig

WARMUP_SHARE = 0.05
MIN_EPOCHS, MAX_EPOCHS = 6, 40


@dataclasses.dataclass(frozen=True)
class Recipe:
    """
    Attributes:
        build: Takes the input shape, the number of classes and the config.
        images_seen: Default training shows the model about this many images.
        defaults: Values for the config's fields that the user left unset.
    """

    build: Callable[[Any, int, TrainConfig], keras.Model]
    images_seen: int
    defaults: dict[str, Any]


_THESIS_DEFAULTS = {"batch_size": 64, "learning_rate": 2e-3, "augment_turns": "none"}
RECIPES = {
    "baseline": Recipe(
        lambda shape, classes, _: build_baseline_model(shape, classes), 324_000, _THESIS_DEFAULTS
    ),
    "rif": Recipe(
        lambda shape, classes, config: build_rif_model(
            shape, classes, **config.with_prefix("rif_")
        ),
        324_000,
        _THESIS_DEFAULTS,
    ),
}


def with_defaults(config: TrainConfig, train_count: int) -> TrainConfig:
    """Fills every unset training field, so that flags.txt outlives a change of defaults."""
    recipe = RECIPES[config.model]
    batch_size = min(config.batch_size or recipe.defaults["batch_size"], train_count)
    defaults = recipe.defaults | {
        "epochs": min(MAX_EPOCHS, max(MIN_EPOCHS, round(recipe.images_seen / train_count))),
    }
    unset = {name: value for name, value in defaults.items() if getattr(config, name) is None}
    unset["batch_size"] = batch_size
    return dataclasses.replace(config, **unset)


def steps_per_epoch(config: TrainConfig, splits: Splits) -> int:
    """Kept out of flags.txt unless it was given, so that the file suits other data too."""
    assert config.batch_size
    return config.steps_per_epoch or math.ceil(len(splits.train) / config.batch_size)


def build_model(config: TrainConfig, splits: Splits) -> keras.Model:
    """`config` has been through `with_defaults`."""
    keras.utils.set_random_seed(config.seed)
    model = RECIPES[config.model].build(
        splits.train.images.shape[1:], len(splits.class_names), config
    )
    return compile_classifier(
        model, keras.optimizers.Adam(_learning_rate(config, steps_per_epoch(config, splits)))
    )


def _learning_rate(config: TrainConfig, steps: int) -> Any:
    if config.schedule == "constant":
        return config.learning_rate
    assert config.epochs
    if config.model == "rif" and config.rif_procedure == "I":
        steps = max(1, phase2_start(steps, config.rif_phase2_share))  # Only phase 1 advances it.
    total = steps * config.epochs
    warmup = int(WARMUP_SHARE * total)
    if not warmup:
        return keras.optimizers.schedules.CosineDecay(config.learning_rate, total)
    return keras.optimizers.schedules.CosineDecay(
        0.0, total - warmup, warmup_target=config.learning_rate, warmup_steps=warmup
    )
