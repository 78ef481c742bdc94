"""A whole job: source -> splits -> batches -> model -> scores -> run folder -> export."""

from rikeras.base import on_first_use
from rikeras.training.config import TrainConfig

__all__ = ["TrainConfig", "train"]
__getattr__ = on_first_use(__name__, train="job")  # The help must not wait for TensorFlow.
