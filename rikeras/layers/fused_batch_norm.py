"""Batch norm in training by TensorFlow's fused operation, which a CPU runs in a third of the time.

Maps are (cells, orientations, channels) here, and all of a channel's orientations share its
statistics. The other back ends may lack TensorFlow, so it is imported only on use.
"""

from collections.abc import Callable

from keras import ops

from rikeras.base.types import Tensor

VECTOR_WIDTH = 8  # oneDNN's quick kernels need a multiple of this many channels.
Moments = tuple[Tensor, Tensor]


def normalize(
    maps: Tensor, gamma: Tensor, beta: Tensor, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the normalised maps as rows, and each channel's mean and variance."""
    _, orientations, channels = maps.shape
    if channels % VECTOR_WIDTH == 0:
        return _normalize_columns(ops.reshape(maps, (-1, channels)), gamma, beta, epsilon)

    def tile(values: Tensor) -> Tensor:
        return ops.tile(values, [orientations])

    def average(values: Tensor) -> Tensor:
        return ops.mean(ops.reshape(values, (orientations, channels)), axis=0)

    # With few channels, each orientation is measured apart, and the statistics are then pooled.
    rows = ops.reshape(maps, (-1, orientations * channels))
    _, *measured = _normalize_columns(rows, tile(gamma), tile(beta), epsilon)
    means, variances = map(ops.stop_gradient, measured)
    centre = average(means)
    offsets = means - tile(centre)
    moments = _attach_gradient(rows, tile(centre), (offsets, variances + ops.square(offsets)))
    shift, mean_square = map(average, moments)
    variance = mean_square - ops.square(shift)
    scale = gamma * ops.rsqrt(variance + epsilon)
    outputs = _scale_columns(rows, tile(centre), tile(scale), tile(beta - shift * scale))
    return outputs, centre + shift, variance


def _attach_gradient(rows: Tensor, centre: Tensor, moments: Moments) -> Moments:
    """Gives a gradient to the means of `rows - centre` and of its square, in one pass."""

    @ops.custom_gradient
    def measure(rows: Tensor) -> tuple[Moments, Callable[..., Tensor]]:
        def backward(first: Tensor, second: Tensor) -> Tensor:
            count = _count_rows(rows)
            return _scale_columns(rows, centre, 2 * second / count, first / count)

        return moments, backward

    return measure(rows)


def _normalize_columns(
    rows: Tensor, gamma: Tensor, beta: Tensor, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    outputs, mean, unbiased = _run_fused(
        rows, scale=gamma, offset=beta, mean=[], variance=[], epsilon=epsilon
    )
    return outputs, mean, unbiased * (1 - 1 / _count_rows(rows))


def _scale_columns(rows: Tensor, centre: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    """Computes `(rows - centre) * scale + offset`, with no gradient for `centre`."""
    ones = ops.ones_like(centre)
    return _run_fused(
        rows, scale=scale, offset=offset, mean=centre, variance=ones, epsilon=0.0, is_training=False
    )[0]


def _run_fused(rows: Tensor, **arguments: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    import tensorflow as tf

    # As one long image, since oneDNN takes a batch of single cells several times as slowly.
    image = ops.reshape(rows, (1, 1, -1, rows.shape[1]))
    outputs, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(x=image, **arguments)
    return ops.reshape(outputs, (-1, rows.shape[1])), mean, variance


def _count_rows(rows: Tensor) -> Tensor:
    return ops.cast(ops.shape(rows)[0], rows.dtype)
