"""The exported default model's latency, beside stock layers of the same shapes."""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from against_plain_cnn import plain_twin
from common import print_row

import rikeras
from rikeras.serving import export_model

SHAPES, CLASSES = [(28, 28, 1), (64, 64, 3)], 10
CALLS = {1: 20, 64: 1}  # In a round, by batch size.


def exported(shape, folder):
    invariant = rikeras.build_invariant_model(shape, CLASSES)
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
            images, seconds = tf.random.uniform((size, *shape)), defaultdict(list)
            for _ in range(1 + rounds):  # The first optimises the graph.
                for name in np.random.permutation(list(models)):
                    serve, start = models[name].signatures["serving_default"], time.perf_counter()
                    for _ in range(calls):
                        serve(images=images)
                    seconds[name].append((time.perf_counter() - start) / calls)
            for name in models:
                ratios = np.divide(seconds["ours"], seconds[name])[1:]
                spread = "{:.2f} ({:.2f} to {:.2f})".format(*np.quantile(ratios, [0.5, 0.25, 0.75]))
                print_row(shape, size, name, f"{1000 * np.median(seconds[name][1:]):.2f}", spread)
