"""A finished run, put to use on other images."""

from rikeras.base import on_first_use
from rikeras.inference.config import EvaluateConfig, ExportConfig, PredictConfig

__all__ = [
    "EvaluateConfig",
    "ExportConfig",
    "PredictConfig",
    "Prediction",
    "evaluate",
    "export",
    "predict",
]
__getattr__ = on_first_use(  # The help must not wait for TensorFlow.
    __name__, Prediction="predicting", predict="predicting", evaluate="scoring", export="exporting"
)
