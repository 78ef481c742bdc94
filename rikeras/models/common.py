"""What every builder does first and last."""

from collections.abc import Sequence
from typing import Any

import keras

from rikeras.arguments import InputError, whole_number


def image_input(input_shape: Sequence[int | None]) -> keras.KerasTensor:
    if not isinstance(input_shape, list | tuple) or len(input_shape) != 3:
        raise InputError(f"input_shape must be (height, width, channels), not {input_shape!r}.")
    shape = [whole_number("Each size in input_shape", size) for size in input_shape]
    return keras.Input(shape, name="images")


def class_probabilities(num_classes: int, **kwargs: Any) -> keras.Layer:
    return keras.layers.Dense(
        whole_number("num_classes", num_classes, minimum=2),
        activation="softmax",
        dtype="float32",  # A half-precision softmax is too coarse for the loss.
        name="probabilities",
        **kwargs,
    )


def compile_classifier(model: keras.Model, optimizer: Any = "adam") -> keras.Model:
    model.compile(optimizer, loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    return model
