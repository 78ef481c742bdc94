"""A whole job: source -> batches -> model -> evaluation -> run folder -> export."""

from rikeras.training.config import TrainConfig
from rikeras.training.job import train

__all__ = ["TrainConfig", "train"]
