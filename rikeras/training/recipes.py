"""Each model's defaults, and the compiled model that a config describes."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np

from rikeras.base.arguments import InputError
from rikeras.data.feeding.scaling import learn_scaling
from rikeras.data.feeding.splits import Splits
from rikeras.data.parts import Part
from rikeras.models import (
    build_baseline_model,
    build_cheng_model,
    build_cifar_model,
    build_dieleman_model,
    build_gao_ji_model,
    build_invariant_model,
    build_mlp_model,
    build_nca_model,
    build_pretrained_model,
    build_resnet34,
    build_rif_model,
    build_small_cnn_model,
    make_invariant,
    with_ten_crops,
)
from rikeras.models.backbones import imagenet
from rikeras.models.common import require_quarter_turns
from rikeras.models.invariant import LABEL_SMOOTHING, LEARNING_RATE, WEIGHT_DECAY
from rikeras.models.precision import building_in
from rikeras.models.thesis.dbn import LEARNING_RATES
from rikeras.training.config import PLAIN_MODELS, TrainConfig
from rikeras.training.distribution import join_cluster
from rikeras.training.optimizing import compile_for

MOMENTUM_LEARNING_RATE = 0.02
TURNED_TEST_IMAGES = 10_000
MIN_EPOCHS, MAX_EPOCHS = 6, 40
UNEQUAL_CLASSES = 1.6  # The largest over the smallest, above which they are weighted.


@dataclasses.dataclass(frozen=True)
class Recipe:
    """
    Attributes:
        build: Takes the input shape, the number of classes and the config.
        images_seen: Default training shows the model about this many images.
        defaults: Values for the config's fields that the user left unset.
    """

    build: Callable[[Any, int, Any], keras.Model]
    images_seen: int
    defaults: dict[str, Any]


def _invariant(shape: Any, classes: int, config: TrainConfig) -> keras.Model:
    options = ("rotations", "reflections", "width", "stages", "kernel_size", "centred")
    return build_invariant_model(
        shape, classes, **{name: getattr(config, name) for name in options}
    )


def _nca(shape: Any, classes: int, config: TrainConfig) -> keras.Model:
    options = config.with_prefix("nca_")
    if config.network == "invariant":
        options["network"] = _invariant(shape, classes, config)
    return build_nca_model(shape, classes, **options)


def _small(build: Callable[..., keras.Model]) -> Recipe:
    return Recipe(
        lambda shape, classes, config: build(shape, classes, batch_norm=config.batch_norm),
        600_000,
        _HANDOUT,
    )


def _pretrained(shape: Any, classes: int, config: TrainConfig) -> keras.Model:
    require_quarter_turns(config.rotations or 4)  # Now, not after the training.
    return build_pretrained_model(
        shape, classes, weights=config.pretrained_weights, min_side=config.pretrained_side
    )


_THESIS = {
    "batch_size": 64,
    "optimizer": "adam",
    "learning_rate": 2e-3,
    "weight_decay": 0.0,
    "label_smoothing": 0.0,
    "augment_turns": "none",
    "augment_shift": 0.0,
    "augment_stretch": 0.0,
}
_INVARIANT = {
    "batch_size": 32,
    "optimizer": "muon",
    "learning_rate": LEARNING_RATE,
    "weight_decay": WEIGHT_DECAY,
    "label_smoothing": LABEL_SMOOTHING,
    "augment_turns": "mixed",
    "augment_shift": 0.05,
    "augment_stretch": 0.0,
    "rotations": 8,
}
_HANDOUT = _THESIS | {"scaling": "mean"}
_PRETRAINED = _INVARIANT | {
    "optimizer": "adam",
    "learning_rate": imagenet.LEARNING_RATE,
    "rotations": 4,
    "turned_test_images": 300,  # Each costs four passes at each of 16 angles.
}
RECIPES = {
    "invariant": Recipe(_invariant, 150_000, _INVARIANT),
    "gao_ji": Recipe(
        lambda shape, classes, config: build_gao_ji_model(shape, classes, config.rotations),
        150_000,
        _INVARIANT,
    ),
    "dieleman": Recipe(
        lambda shape, classes, config: build_dieleman_model(shape, classes, config.rotations),
        150_000,
        _INVARIANT | {"optimizer": "adam", "learning_rate": 2e-3, "rotations": 4},
    ),
    "rif": Recipe(
        lambda shape, classes, config: build_rif_model(
            shape, classes, **config.with_prefix("rif_")
        ),
        324_000,
        _THESIS,
    ),
    "baseline": Recipe(
        lambda shape, classes, _: build_baseline_model(shape, classes), 324_000, _THESIS
    ),
    "cheng": Recipe(
        lambda shape, classes, config: build_cheng_model(
            shape, classes, **config.with_prefix("cheng_")
        ),
        40_000,
        _THESIS | {"batch_size": 16, "learning_rate": 1e-3},
    ),
    "pretrained": Recipe(_pretrained, 36_000, _PRETRAINED),
    "mlp": _small(build_mlp_model),
    "small_cnn": _small(partial(build_small_cnn_model, pooling=False)),
    "small_cnn_pooled": _small(build_small_cnn_model),
    "cifar": _small(build_cifar_model),
    "resnet34": Recipe(lambda shape, classes, _: build_resnet34(shape, classes), 50_000, _HANDOUT),
}
# By network. NCA compares the images of a batch, so it needs more of them.
_NCA = _THESIS | {"batch_size": 128, "learning_rate": 1e-3, "augment_turns": "mixed"}
NCA_RECIPES = {
    "baseline": Recipe(_nca, 324_000, _NCA),
    "dbn": Recipe(_nca, 1_000_000, _NCA | {"batch_size": 256}),
    "invariant": Recipe(_nca, 150_000, _INVARIANT | {"batch_size": 64}),
}
# Default pretraining shows each RBM about this many images.
PRETRAINING_IMAGES = {"cdbn": 30_000, "dbn": 300_000}
PRETRAINING = {
    "cdbn": {"batch_size": 16, "learning_rate": LEARNING_RATES["cdbn"], "visible": "gaussian"},
    "dbn": {"batch_size": 100, "learning_rate": LEARNING_RATES["dbn"], "visible": "binary"},
}


def _recipe(config: TrainConfig) -> Recipe:
    return (NCA_RECIPES if config.model == "nca" else RECIPES)[config.network]


def with_defaults(config: TrainConfig, train: Part, unlabelled: int = 0) -> TrainConfig:
    """Fills every unset training field, so that flags.txt outlives a change of defaults."""
    recipe = _recipe(config)
    batch_size = min(config.batch_size or recipe.defaults["batch_size"], len(train))
    counts = np.bincount(train.labels)
    defaults: dict[str, Any] = {
        # Merged sixes and nines are two classes' worth, and meant to be.
        "class_weights": bool(counts.max() > UNEQUAL_CLASSES * counts.min())
        and not config.merge_6_9,
        "scaling": "range" if config.pretrain else "robust",  # An RBM needs pixels within 0 to 1.
        "epochs": min(MAX_EPOCHS, max(MIN_EPOCHS, round(recipe.images_seen / len(train)))),
        "turned_test_images": TURNED_TEST_IMAGES,
    } | recipe.defaults
    if config.optimizer == "momentum":
        defaults["learning_rate"] = MOMENTUM_LEARNING_RATE
    if config.pretrain:
        passes = round(PRETRAINING_IMAGES[config.pretrain] / max(unlabelled, len(train)))
        defaults["pretrain_epochs"] = min(MAX_EPOCHS, max(1, passes))
        defaults |= {f"pretrain_{name}": v for name, v in PRETRAINING[config.pretrain].items()}
    if train.images.shape[1] != train.images.shape[2]:
        defaults["augment_turns"] = "none"  # A turn within an oblong frame cuts off its ends.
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
    shape, classes, side = splits.train.images.shape[1:], len(splits.class_names), config.ten_crops
    if side and side > min(shape[:2]):
        raise InputError(f"--ten_crops={side} is larger than the images, {shape[0]}×{shape[1]}.")
    cluster = join_cluster(config.mirrored)
    if (config.batch_size or 0) % cluster.replicas:
        raise InputError(
            f"Batches of {config.batch_size} cannot be shared equally by {cluster.replicas} "
            f"devices; give a --batch_size that is a multiple of {cluster.replicas}."
        )
    with cluster.scope(), building_in(config.precision):
        model = _recipe(config).build((side, side, shape[2]) if side else shape, classes, config)
        if side:
            model = with_ten_crops(model, shape, vote=False)
        return compile_for(config, model, steps_per_epoch(config, splits))


def build_scaling(config: TrainConfig, splits: Splits) -> keras.Layer:
    """A mean image does not turn with the picture, so only plain models get one."""
    return learn_scaling(splits.every_image, str(config.scaling), config.model in PLAIN_MODELS)


def for_prediction(model: keras.Model, config: TrainConfig) -> keras.Model:
    """Some models train on one random view of an image, and predict from all of them."""
    if config.model == "pretrained":
        return make_invariant(model, config.rotations or 4, config.reflections)
    if config.ten_crops and config.vote:
        return with_ten_crops(model.get_layer("ten_crops").layer, model.input_shape[1:])
    return model
