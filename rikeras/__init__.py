"""Image models for Keras that give the same answer however the picture is turned."""

from rikeras import data, layers, losses, models, optimizers, schedules  # noqa: F401
from rikeras.base import __version__, moved, replicas  # noqa: F401
from rikeras.evaluation.embeddings import embed, most_similar
from rikeras.evaluation.equivariance import check_equivariance
from rikeras.evaluation.invariance import check_invariance
from rikeras.evaluation.likelihood import log_likelihood
from rikeras.evaluation.tracing import feature_maps
from rikeras.layers import *  # noqa: F403
from rikeras.models import *  # noqa: F403

__all__ = [
    "check_equivariance",
    "check_invariance",
    "embed",
    "feature_maps",
    "layers",
    "log_likelihood",
    "losses",
    "models",
    "most_similar",
    "optimizers",
    "schedules",
]
__all__ += layers.__all__
__all__ += models.__all__
moved.restore_attributes()
