"""The optimizer and the learning rate that a config describes."""

import math
from typing import Any

import keras

from rikeras.models.common import compile_classifier
from rikeras.models.thesis.phases import phase2_start
from rikeras.optimizers import FilterMuon, Momentum
from rikeras.schedules import InverseDecay, StepDecay
from rikeras.training.config import TrainConfig

WARMUP_SHARE = 0.05
STEP_GAMMA, STEP_SHARE = 0.1, 0.4
INVERSE_END = 30  # By default, gamma * t reaches this at the last step.


def compile_for(config: TrainConfig, model: keras.Model, steps_per_epoch: int) -> keras.Model:
    rate, decay = _learning_rate(config, steps_per_epoch), config.weight_decay or None
    if config.optimizer == "muon":
        optimizer = FilterMuon(rate, weight_decay=decay, adam_weight_decay=decay)
    elif config.optimizer == "momentum":
        optimizer = Momentum(rate, config.momentum, weight_decay=decay)
    else:
        optimizer = keras.optimizers.Adam(rate, weight_decay=decay)
    return compile_classifier(model, optimizer, config.label_smoothing or 0)


def _learning_rate(config: TrainConfig, steps: int) -> Any:
    rate, gamma = config.learning_rate, config.decay_gamma
    if config.schedule == "constant":
        return rate
    assert config.epochs and rate
    if config.model == "rif" and config.rif_procedure == "I":
        steps = max(1, phase2_start(steps, config.rif_phase2_share))  # Only phase 1 advances it.
    total = steps * config.epochs
    if config.schedule == "step":
        interval = config.decay_steps or math.ceil(STEP_SHARE * total)
        return StepDecay(rate, STEP_GAMMA if gamma is None else gamma, interval)
    if config.schedule == "inverse":
        return InverseDecay(
            rate, INVERSE_END / total if gamma is None else gamma, config.decay_power
        )
    if not (warmup := int(WARMUP_SHARE * total)):
        return keras.optimizers.schedules.CosineDecay(rate, total)
    return keras.optimizers.schedules.CosineDecay(
        0.0, total - warmup, warmup_target=rate, warmup_steps=warmup
    )
