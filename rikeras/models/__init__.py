"""Builders of compiled models. Floats of about 0 to 1 go in; classifiers give probabilities."""

from rikeras.models.baseline import build_baseline_model
from rikeras.models.dbn import DBN, build_cdbn_model, build_dbn_model
from rikeras.models.encoders import build_nca_model
from rikeras.models.invariant import build_invariant_model
from rikeras.models.related import build_dieleman_model, build_gao_ji_model
from rikeras.models.rif import build_rif_model
from rikeras.models.unrolling import start_from, unroll

__all__ = [
    "DBN",
    "build_baseline_model",
    "build_cdbn_model",
    "build_dbn_model",
    "build_dieleman_model",
    "build_gao_ji_model",
    "build_invariant_model",
    "build_nca_model",
    "build_rif_model",
    "start_from",
    "unroll",
]
