"""Where the paths that were tuned for a CPU may be taken."""

import functools

import keras

from rikeras.base.arguments import Tensor


def is_float32_on_cpu(maps: Tensor) -> bool:
    """Half precision rounds too coarsely for them, and a GPU has its own quick convolutions."""
    return keras.backend.standardize_dtype(maps.dtype) == "float32" and has_only_cpus()


@functools.cache
def has_only_cpus() -> bool:
    if keras.backend.backend() == "numpy":  # It cannot list devices.
        return True
    return all(name.startswith("cpu") for name in keras.distribution.list_devices())
