"""Batch norm in training by TensorFlow's fused operation, which a CPU runs in a third of the time.

Maps are (cells, orientations, channels) here, and all of a channel's orientations share its
statistics. Import this module only on the TensorFlow back end.
"""

from collections.abc import Callable

import tensorflow as tf

VECTOR_WIDTH = 8  # oneDNN's quick kernels need a multiple of this many channels.
Moments = tuple[tf.Tensor, tf.Tensor]


def normalize(
    maps: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, epsilon: float
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns the normalised maps as rows, and each channel's mean and variance."""
    _, orientations, channels = maps.shape
    if channels % VECTOR_WIDTH == 0:
        return _normalize_columns(tf.reshape(maps, (-1, channels)), gamma, beta, epsilon)

    def tile(values: tf.Tensor) -> tf.Tensor:
        return tf.tile(values, [orientations])

    def average(values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.reshape(values, (orientations, channels)), axis=0)

    # With few channels, each orientation is measured apart, and the statistics are then pooled.
    rows = tf.reshape(maps, (-1, orientations * channels))
    _, *measured = _normalize_columns(rows, tile(gamma), tile(beta), epsilon)
    means, variances = map(tf.stop_gradient, measured)
    centre = average(means)
    offsets = means - tile(centre)
    moments = _attach_gradient(rows, tile(centre), (offsets, variances + tf.square(offsets)))
    shift, mean_square = map(average, moments)
    variance = mean_square - tf.square(shift)
    scale = gamma * tf.math.rsqrt(variance + epsilon)
    outputs = _scale_columns(rows, tile(centre), tile(scale), tile(beta - shift * scale))
    return outputs, centre + shift, variance


def _attach_gradient(rows: tf.Tensor, centre: tf.Tensor, moments: Moments) -> Moments:
    """Gives a gradient to the means of `rows - centre` and of its square, in one pass."""

    @tf.custom_gradient
    def measure(rows: tf.Tensor) -> tuple[Moments, Callable[..., tf.Tensor]]:
        def backward(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
            count = _count_rows(rows)
            return _scale_columns(rows, centre, 2 * second / count, first / count)

        return moments, backward

    return measure(rows)


def _normalize_columns(
    rows: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, epsilon: float
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    outputs, mean, unbiased, *_ = tf.raw_ops.FusedBatchNormV3(
        x=_to_images(rows), scale=gamma, offset=beta, mean=[], variance=[], epsilon=epsilon
    )
    return tf.reshape(outputs, tf.shape(rows)), mean, unbiased * (1 - 1 / _count_rows(rows))


def _scale_columns(
    rows: tf.Tensor, centre: tf.Tensor, scale: tf.Tensor, offset: tf.Tensor
) -> tf.Tensor:
    """Computes `(rows - centre) * scale + offset`, with no gradient for `centre`."""
    outputs, *_ = tf.raw_ops.FusedBatchNormV3(
        x=_to_images(rows),
        scale=scale,
        offset=offset,
        mean=centre,
        variance=tf.ones_like(centre),
        epsilon=0.0,
        is_training=False,
    )
    return tf.reshape(outputs, tf.shape(rows))


def _to_images(rows: tf.Tensor) -> tf.Tensor:
    """Makes one long image, since oneDNN takes a batch of single cells several times as slowly."""
    return tf.reshape(rows, (1, 1, -1, rows.shape[1]))


def _count_rows(rows: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.shape(rows)[0], rows.dtype)
