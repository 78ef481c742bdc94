"""`tf.data` pipelines whose every batch depends only on the seed and the step."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from rikeras.base.sampling import paired_rows
from rikeras.data.feeding.augmentation import Augmentation
from rikeras.data.parts import Part


def training_batches(
    part: Part,
    scaling: keras.Layer,
    batch_size: int,
    augmentation: Augmentation,
    seed: int,
    first_step: int = 0,
    paired: bool = False,
    class_weights: np.ndarray | None = None,
    worker: int = 0,
    workers: int = 1,
) -> tf.data.Dataset:
    """Endless full batches, reshuffled for each pass; if `paired`, with classmates side by side.

    With `class_weights`, a batch's third element is each image's weight. Of several `workers`, each
    reads and augments only its own run of each batch's rows.
    """
    first, last = (batch_size * number // workers for number in (worker, worker + 1))
    # A mean image must not be turned or shifted with the picture.
    is_mean_image = np.ndim(getattr(scaling, "offset", 0)) == 3
    before, after = (tf.identity, scaling) if is_mean_image else (scaling, tf.identity)
    fetch = _fetcher(part, before)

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

    def load(step: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, ...]:
        images, labels = fetch(rows[first:last])
        weights = [] if class_weights is None else [tf.gather(class_weights, labels)]
        return after(augmentation(images, seed_for(1, step), first)), labels, *weights

    rows = tf.data.Dataset.counter().flat_map(one_pass).batch(batch_size, drop_remainder=True)
    return rows.enumerate().skip(first_step).map(load).prefetch(2)


def ordered_batches(part: Part, scaling: keras.Layer, batch_size: int) -> tf.data.Dataset:
    """One pass over the part, in order."""
    rows = tf.data.Dataset.range(len(part)).batch(batch_size)
    return rows.map(_fetcher(part, scaling)).prefetch(1)


def _fetcher(part: Part, scaling: keras.Layer) -> Callable[[tf.Tensor], tuple[tf.Tensor, ...]]:
    """Rows -> their scaled images and their labels, from memory or from disk."""
    images, labels = part.images, tf.constant(part.labels)
    in_memory = tf.constant(images) if isinstance(images, np.ndarray) else None

    def fetch(rows: tf.Tensor) -> tuple[tf.Tensor, ...]:
        if in_memory is None:
            batch = tf.numpy_function(images.__getitem__, [rows], images.dtype, stateful=False)
            batch.set_shape((*rows.shape, *images.shape[1:]))
        else:
            batch = tf.gather(in_memory, rows)
        return scaling(tf.cast(batch, tf.float32)), tf.gather(labels, rows)

    return fetch
