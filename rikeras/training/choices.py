"""Reads `--choose`, such as "learning_rate=0.01,0.03 weight_decay=0,0.001"."""

import dataclasses
import itertools
import math
import re
from typing import Any

from rikeras.base.arguments import InputError
from rikeras.base.options import value_type

MAX_CANDIDATES = 64
# The starts of the names of the flags that leave the data and the kind of model as they are.
CHOOSABLE = tuple(
    """epochs steps_per_epoch batch_ optimizer learning_rate schedule momentum decay_ weight_decay
    label_smoothing augment_ rotations reflections width stages kernel_size centred rif_ nca_ cheng_
    ten_crops scaling class_weights pretrained_side""".split()  # noqa: SIM905
)
BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def candidates(text: str, config_type: Any) -> list[dict[str, Any]]:
    """Every combination of the values."""
    types = {field.name: value_type(field) for field in dataclasses.fields(config_type)}
    values: dict[str, list[Any]] = {}
    for setting in re.split(r"[\s;]+", re.sub(r"\s*([=,])\s*", r"\1", text.lower()).strip("; '\"")):
        name, _, listed = setting.lstrip("-").partition("=")
        if name not in types or not name.startswith(CHOOSABLE) or name == "nca_network":
            raise InputError(
                "--choose takes flags of training, as in 'learning_rate=0.01,0.03 epochs=5,10', "
                f"and {name!r} is not one."
            )
        if name in values:
            raise InputError(f"--choose has {name} twice; put commas between its values.")
        convert = BOOLEANS.__getitem__ if types[name] is bool else types[name]
        try:
            values[name] = list(dict.fromkeys(map(convert, listed.split(","))))
        except (ValueError, KeyError) as error:
            raise InputError(f"--choose cannot use {listed!r} as values of {name}.") from error
    if (count := math.prod(map(len, values.values()))) > MAX_CANDIDATES:
        raise InputError(f"--choose has {count:,} combinations; the limit is {MAX_CANDIDATES}.")
    return [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]


def as_flags(settings: dict[str, Any]) -> str:
    return " ".join(f"--{name}={value}" for name, value in settings.items())
