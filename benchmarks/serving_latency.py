"""The latency of the exported network from scratch."""

import argparse
import tempfile
from functools import partial

import numpy as np
import tensorflow as tf
from timing import median_and_quartiles, print_row, time_by_turns

import rikeras
from rikeras.serving import export_model

SHAPES, CLASSES, BATCHES = [(28, 28, 1), (64, 64, 3)], 10, (1, 64)


def exported(shape):
    model = rikeras.build_invariant_model(shape, CLASSES)
    model(
        np.random.rand(8, *shape), training=True
    )  # Or batch norm would add zeros, and be dropped.
    with tempfile.TemporaryDirectory() as folder:
        return tf.saved_model.load(str(export_model(model, [*map(str, range(CLASSES))], folder)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    rounds, models = parser.parse_args().rounds, {shape: exported(shape) for shape in SHAPES}
    requests = {
        f"{shape} | {size}": partial(
            model.signatures["serving_default"], images=tf.random.uniform((size, *shape))
        )
        for shape, model in models.items()
        for size in BATCHES
    }
    print_row("Images", "Batch", "Milliseconds")
    for name, seconds in time_by_turns(requests, rounds).items():
        print_row(name, median_and_quartiles(1000 * seconds, 1))
