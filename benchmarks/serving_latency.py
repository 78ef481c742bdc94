"""The exported default model's latency, beside stock layers of the same shapes."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from against_plain_cnn import plain_twin
from timing import median_and_quartiles, print_row, time_by_turns

import rikeras
from rikeras.serving import export_model

SHAPES, CLASSES = [(28, 28, 1), (64, 64, 3)], 10
CALLS = {1: 20, 64: 1}  # In a round, by batch size.


def exported(shape, folder):
    invariant = rikeras.build_invariant_model(
        shape, CLASSES, network="steerable", augment_turns="none"
    )
    stock, names = plain_twin(invariant), list(map(str, range(CLASSES)))
    for model in (invariant, stock):  # Or batch norm would add zeros, which a graph can drop.
        model(np.random.rand(8, *shape), training=True)
    stock.export(folder / "keras", verbose=False)
    paths = {
        "ours": export_model(invariant, names, folder),
        "stock": export_model(stock, names, folder),
        "stock, by model.export": folder / "keras",
    }
    return {name: tf.saved_model.load(str(path)) for name, path in paths.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    rounds = parser.parse_args().rounds
    keras.utils.set_random_seed(0)
    print_row("Images", "Batch", "Model", "Milliseconds", "Ours over it: median (quartiles)")
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            models = exported(shape, Path(folder))
        for size, calls in CALLS.items():
            images = tf.random.uniform((size, *shape))
            requests = {
                name: partial(model.signatures["serving_default"], images=images)
                for name, model in models.items()
            }
            seconds = time_by_turns(requests, rounds, calls)
            for name in models:
                spread = median_and_quartiles(seconds["ours"] / seconds[name])
                print_row(shape, size, name, f"{1000 * np.median(seconds[name]):.2f}", spread)
