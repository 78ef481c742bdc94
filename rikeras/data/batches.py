"""`tf.data` pipelines whose every batch depends only on the seed and the step."""

import keras
import numpy as np
import tensorflow as tf

from rikeras.data.augmentation import Augmentation
from rikeras.data.parts import Part
from rikeras.sampling import paired_rows


def training_batches(
    part: Part,
    scaling: keras.Layer,
    batch_size: int,
    augmentation: Augmentation,
    seed: int,
    first_step: int = 0,
    paired: bool = False,
) -> tf.data.Dataset:
    """Endless full batches, reshuffled for each pass; if `paired`, with classmates side by side."""
    images, labels = tf.constant(part.images), tf.constant(part.labels)

    def seed_for(stream: int, number: tf.Tensor) -> tf.Tensor:
        return tf.stack([tf.constant(2 * seed + stream, tf.int64), number])

    def in_pairs(number: int) -> np.ndarray:
        return paired_rows(part.labels, np.random.default_rng([seed, number])).astype(np.int32)

    def one_pass(number: tf.Tensor) -> tf.data.Dataset:
        if paired:
            order = tf.ensure_shape(tf.numpy_function(in_pairs, [number], tf.int32), [None])
        else:
            rows = tf.range(len(part))
            order = tf.random.experimental.stateless_shuffle(rows, seed_for(0, number))
        return tf.data.Dataset.from_tensor_slices(order)

    def load(step: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        batch = scaling(tf.cast(tf.gather(images, rows), tf.float32))
        return augmentation(batch, seed_for(1, step)), tf.gather(labels, rows)

    rows = tf.data.Dataset.counter().flat_map(one_pass).batch(batch_size, drop_remainder=True)
    return rows.enumerate().skip(first_step).map(load).prefetch(2)


def ordered_batches(part: Part, scaling: keras.Layer, batch_size: int) -> tf.data.Dataset:
    """One pass over the part, in order."""
    batches = tf.data.Dataset.from_tensor_slices((part.images, part.labels)).batch(batch_size)
    return batches.map(lambda images, labels: (scaling(tf.cast(images, tf.float32)), labels))
