"""Spares each layer a `get_config` that repeats its arguments."""

import inspect
from typing import Any

import keras


class Configured(keras.layers.Layer):
    """Saves each argument of its rikeras classes' `__init__`, from the attribute of that name."""

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        for kind in reversed(type(self).__mro__):
            if kind.__module__.startswith("rikeras.") and "__init__" in vars(kind):
                arguments = inspect.getfullargspec(vars(kind)["__init__"])
                for name in arguments.args[1:] + arguments.kwonlyargs:
                    config.setdefault(name, getattr(self, name))
        return config
