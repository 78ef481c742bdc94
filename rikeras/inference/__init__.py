"""A finished run, put to use on other images."""

from rikeras.inference.config import EvaluateConfig, PredictConfig
from rikeras.inference.predicting import Prediction, predict
from rikeras.inference.scoring import evaluate

__all__ = ["EvaluateConfig", "PredictConfig", "Prediction", "evaluate", "predict"]
