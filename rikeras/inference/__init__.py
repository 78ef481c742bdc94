"""A finished run, put to use on other images."""

from rikeras.inference.config import EvaluateConfig, ExportConfig, PredictConfig
from rikeras.inference.exporting import export
from rikeras.inference.predicting import Prediction, predict
from rikeras.inference.scoring import evaluate

__all__ = [
    "EvaluateConfig",
    "ExportConfig",
    "PredictConfig",
    "Prediction",
    "evaluate",
    "export",
    "predict",
]
