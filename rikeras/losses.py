"""The objectives, as pure functions of tensors."""

import keras
from keras import ops

from rikeras.arguments import InputError, Tensor


def rif_objective(features: Tensor) -> Tensor:
    """Sums the squared distances between all pairs of orientations, over all images.

    Args:
        features: (images, orientations, features).
    """
    features = _flows(features)
    spread = features - ops.mean(features, axis=1, keepdims=True)
    # Equal to the sum over pairs, and linear in the number of orientations.
    return ops.cast(ops.shape(features)[1], features.dtype) * ops.sum(ops.square(spread))


def rif_penalty(features: Tensor, normalize: bool = True) -> Tensor:
    """`rif_objective` for each image.

    Normalised, it is also divided by the number of pairs and by the features' total variance.
    Shrinking the features then gains nothing: 0 is invariant, and about 2 is unrelated.
    """
    features = _flows(features)
    images, orientations = (ops.cast(size, features.dtype) for size in ops.shape(features)[:2])
    penalty = rif_objective(features) / images
    if not normalize:
        return penalty
    pairs = ops.maximum(orientations * (orientations - 1) / 2, 1.0)
    return penalty / pairs / (ops.sum(ops.var(features, axis=(0, 1))) + 1e-6)


def _flows(features: Tensor) -> Tensor:
    features = ops.convert_to_tensor(features)
    if len(features.shape) != 3:
        raise InputError(
            f"features must have shape (images, orientations, features), not {features.shape}."
        )
    # Sums of squares overflow in half precision.
    is_double = keras.backend.standardize_dtype(features.dtype) == "float64"
    return features if is_double else ops.cast(features, "float32")
