"""A model whose `fit` ends gently, so that its last steps do not undo the rest."""

import inspect
from typing import Any

import keras

from rikeras.optimizers import FilterMuon

COOLING_SHARE = 0.5
STEPS_AT_ONE_RATE = 4  # JAX copies the whole state for each change.
OWN_SCHEDULES = keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau


@keras.saving.register_keras_serializable(package="rikeras")
class CoolingModel(keras.Model):
    """A functional model whose rate falls to zero over the second half of each `fit`.

    It does not with any optimizer but `FilterMuon`, or with a schedule of one's own.
    """

    def fit(self, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        given = inspect.signature(super().fit).bind(*args, **kwargs).arguments
        callbacks = given.get("callbacks") or []
        optimizer = getattr(self, "optimizer", None)
        optimizer = getattr(optimizer, "inner_optimizer", optimizer)
        if (
            not isinstance(optimizer, FilterMuon)
            or not isinstance(rate := optimizer.get_config()["learning_rate"], float)
            or not isinstance(callbacks, list | tuple)
            or any(isinstance(each, OWN_SCHEDULES) for each in callbacks)
        ):
            return super().fit(**given)
        try:
            return super().fit(**given | {"callbacks": [*callbacks, _Cooling(rate)]})
        finally:
            optimizer.learning_rate = rate


class _Cooling(keras.callbacks.Callback):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self._rate = rate

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        done = (self._epoch + batch / (self.params["steps"] or float("inf"))) / self.params[
            "epochs"
        ]
        if 1 - done < COOLING_SHARE and batch % STEPS_AT_ONE_RATE == 0:
            self.model.optimizer.learning_rate = self._rate * (1 - done) / COOLING_SHARE
