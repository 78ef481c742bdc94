"""The values of `--model`. Each name in the table is a file here, whose `SPEC` is a `Spec`."""

from importlib import import_module

from rikeras.training.specs.base import Spec

_NAMES = [
    *("invariant", "pretrained", "gao_ji", "dieleman", "rif", "cheng", "nca", "baseline"),
    *("mlp", "small_cnn", "small_cnn_pooled", "cifar", "resnet34"),
]
SPECS: dict[str, type[Spec]] = {name: import_module(f"{__name__}.{name}").SPEC for name in _NAMES}
