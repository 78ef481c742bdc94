"""Image models for Keras that give the same answer however the picture is turned."""

from rikeras import layers, losses
from rikeras.layers import *  # noqa: F403
from rikeras.models import *  # noqa: F403

__version__ = "0.1.0"
