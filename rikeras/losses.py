"""The objectives, as pure functions of tensors."""

import keras
from keras import ops

from rikeras.arguments import InputError, Tensor


def rif_objective(features: Tensor) -> Tensor:
    """Sums the squared distances between all pairs of orientations, over all images.

    Args:
        features: (images, orientations, features).
    """
    return ops.sum(_pair_distances(_flows(features)))


def rif_penalty(features: Tensor, normalize: bool = True, sample_weight: Tensor = None) -> Tensor:
    """The mean of `rif_objective` over the images, each multiplied by its `sample_weight`.

    Normalised, it is also divided by the number of pairs and by the features' total variance.
    Shrinking the features then gains nothing: 0 is invariant, and about 2 is unrelated.
    """
    features = _flows(features)
    distances = _pair_distances(features)
    weights = ops.ones_like(distances)
    if sample_weight is not None:
        weights *= ops.reshape(ops.cast(sample_weight, weights.dtype), (-1,))
    penalty = ops.mean(weights * distances)
    if not normalize:
        return penalty
    orientations = ops.cast(ops.shape(features)[1], features.dtype)
    pairs = ops.maximum(orientations * (orientations - 1) / 2, 1.0)
    shares = ops.divide_no_nan(weights, ops.sum(weights) * orientations)[:, None, None]
    mean = ops.sum(shares * features, axis=(0, 1))
    return penalty / pairs / (ops.sum(shares * ops.square(features - mean)) + 1e-6)


def _pair_distances(features: Tensor) -> Tensor:
    """Each image's sum over pairs, in time linear in the number of orientations."""
    spread = features - ops.mean(features, axis=1, keepdims=True)
    orientations = ops.cast(ops.shape(features)[1], features.dtype)
    return orientations * ops.sum(ops.square(spread), axis=(1, 2))


def _flows(features: Tensor) -> Tensor:
    features = ops.convert_to_tensor(features)
    if len(features.shape) != 3:
        raise InputError(
            f"features must have shape (images, orientations, features), not {features.shape}."
        )
    # Sums of squares overflow in half precision.
    is_double = keras.backend.standardize_dtype(features.dtype) == "float64"
    return features if is_double else ops.cast(features, "float32")


@keras.saving.register_keras_serializable(package="rikeras")
class SmoothedCrossentropy(keras.losses.CategoricalCrossentropy):
    """Cross-entropy with `label_smoothing` for integer labels. Keras smooths only one-hot ones."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        labels = ops.one_hot(ops.cast(ops.ravel(y_true), "int32"), y_pred.shape[-1])
        return super().call(labels, y_pred)
