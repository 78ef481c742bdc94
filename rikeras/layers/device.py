"""Where the paths that were tuned for a CPU may be taken."""

import functools

import keras

from rikeras.arguments import Tensor


def is_float32_on_cpu(maps: Tensor) -> bool:
    """Half precision rounds too coarsely for them, and a GPU has its own quick convolutions."""
    return keras.backend.standardize_dtype(maps.dtype) == "float32" and _has_only_cpus()


@functools.cache
def _has_only_cpus() -> bool:
    return all(name.startswith("cpu") for name in keras.distribution.list_devices())
