"""The optimizer and the learning rate that a config describes."""

import math
from typing import Any

import keras

from rikeras.optimizers import FilterMuon, Momentum
from rikeras.schedules import InverseDecay, StepDecay
from rikeras.training.options import Optimizing

WARMUP_SHARE = 0.05
STEP_GAMMA, STEP_SHARE = 0.1, 0.4
INVERSE_END = 30  # By default, gamma * t reaches this at the last step.


def build_optimizer(config: Optimizing, total_steps: int) -> keras.Optimizer:
    rate, decay = _learning_rate(config, total_steps), config.weight_decay or None
    if config.optimizer == "muon":
        return FilterMuon(rate, weight_decay=decay, adam_weight_decay=decay)
    if config.optimizer == "momentum":
        return Momentum(rate, config.momentum, weight_decay=decay)
    return keras.optimizers.Adam(rate, weight_decay=decay)


def _learning_rate(config: Optimizing, total: int) -> Any:
    rate, gamma = config.learning_rate, config.decay_gamma
    if config.schedule == "constant":
        return rate
    assert rate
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
