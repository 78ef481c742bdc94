"""rikeras, or the same shapes in stock Keras layers, as a contender."""

import sys
import tempfile
import time
from pathlib import Path

import tensorflow as tf
from protocol import (
    CLASSES,
    INFERENCE_BATCH,
    NETWORKS,
    THREADS,
    TRAINING_BATCH,
    peak_megabytes,
    seconds_each,
    serve,
)

import rikeras
from rikeras.serving import export_model

sys.path.append(str(Path(__file__).parents[1]))
from against_plain_cnn import plain_twin


class Contender:
    def __init__(self):
        self.actions = {}

    def peak(self):
        return peak_megabytes()

    def build(self, name, stock=False):
        self.network = network = NETWORKS[name]
        start = time.perf_counter()
        self.model = rikeras.build_invariant_model(
            network.shape,
            CLASSES,
            width=network.width,
            stages=len(network.filters),
            kernel_size=network.kernel_size,
            network="steerable",
            augment_turns="none",
        )
        blocks = [each for each in self.model.layers if isinstance(each, rikeras.ResidualBlock)]
        assert tuple(block.conv1.filters for block in blocks) == network.filters
        if stock:
            start, self.model = time.perf_counter(), plain_twin(self.model)
        self.model.compile("adam", "sparse_categorical_crossentropy")
        return time.perf_counter() - start

    def prepare_training(self):
        images = tf.random.uniform((TRAINING_BATCH, *self.network.shape))
        labels = tf.random.uniform((TRAINING_BATCH,), 0, CLASSES, "int32")
        batches = iter(tf.data.Dataset.from_tensors((images, labels)).repeat())
        self.model._symbolic_build(data_batch=(images, labels))  # As `rikeras train` does.
        self.model.make_train_function()  # The step that `fit` runs.
        self.actions["fit"] = lambda: float(self.model.train_function(batches)["loss"])
        return ["fit"]

    def prepare_inference(self):
        with tempfile.TemporaryDirectory() as folder:
            version = export_model(self.model, list(map(str, range(CLASSES))), folder)
            self.loaded = tf.saved_model.load(str(version))
        images = tf.random.uniform((INFERENCE_BATCH, *self.network.shape))
        signature = self.loaded.signatures["serving_default"]
        self.actions["SavedModel"] = answer = lambda: signature(images=images)["probabilities"]
        tf.debugging.assert_near(answer(), self.model(images), atol=1e-4)
        return ["SavedModel"]

    def time(self, setting, seconds):
        return seconds_each(self.actions[setting], seconds)

    def prepare_product(self, side):
        square = tf.random.normal((side, side))
        self.actions["product"] = lambda: square @ square


if __name__ == "__main__":
    tf.config.threading.set_intra_op_parallelism_threads(THREADS)
    serve(Contender())
