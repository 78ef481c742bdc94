"""The only module that uses private names of Keras. Each has a test that says when it moves."""

from typing import Any

import keras


def build_step(model: keras.Model, batch: Any) -> None:
    """Makes the variables of a compiled model's loss, metrics and optimizer, without a step."""
    model._symbolic_build(data_batch=batch)
