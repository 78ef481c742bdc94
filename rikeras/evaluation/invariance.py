"""Measures how far any Keras image model is from invariant, and finds the layer to blame."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from functools import partial

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from rikeras.base.arguments import InputError
from rikeras.base.tf32 import without_tf32
from rikeras.base.types import Array
from rikeras.evaluation.angles import (
    list_test_angles,
    predict_in_batches,
    rotate_for_model,
    round_to_quarter_turns,
    takes_quarter_turn,
)
from rikeras.evaluation.tracing import flatten_to_arrays, list_layers, trace_layers
from rikeras.geometry.cube import list_cube_symmetries, transform_volumes
from rikeras.geometry.rotation import rotate_images

Transform = Callable[[Array], Array]

# Shares of a layer's largest output, well above each precision's rounding.
TOLERANCES = {"float64": 1e-4, "float32": 1e-4, "float16": 1e-2, "bfloat16": 8e-2}
EXACT = 1e-5  # Below this, angles a quarter turn apart repeat each other.
MAX_BATCH_NUMBERS = 2**18  # Angles share a batch up to about this size.
IMAGES_TRACED = 8  # Every layer's output is kept for these.


@dataclasses.dataclass(frozen=True)
class InvarianceResult:
    """Errors are the largest absolute change in any output for any image.

    Attributes:
        max_error: Over the quarter turns, and their mirror images if those were asked for.
            A model that is fixed to an oblong shape is judged on the half turn alone. For volumes,
            it is over the 24 rotations of a cube, or those that the model's shape allows.
        errors_by_angle: Every 7.5°, and halfway between the model's own orientations. Between
            quarter turns they include the blur and the lost corners of rotating the image.
            Volumes are rotated about their depth axis.
        broken_at: The name of the first layer that breaks the symmetry, or None.
    """

    max_error: float
    errors_by_angle: dict[float, float]
    broken_at: str | None

    @property
    def worst_angle(self) -> float:
        """Where the error is largest. Of angles that tie but for rounding, it is the first."""
        worst = max(self.errors_by_angle.values())
        return next(
            angle for angle, error in self.errors_by_angle.items() if error >= 0.999 * worst
        )

    def __str__(self) -> str:
        verdict = f"Layer {self.broken_at!r} breaks" if self.broken_at else "No layer breaks"
        rows = (f"{angle:7g}°  {error:.1e}" for angle, error in self.errors_by_angle.items())
        summary = f"{verdict} the symmetry. Largest error at exact rotations: {self.max_error:.1e}"
        error = self.errors_by_angle[self.worst_angle]
        worst = f"The worst angle is {self.worst_angle:g}°, with an error of {error:.1e}"
        return "\n".join([summary, worst, "   Angle  Error", *rows])


@without_tf32()
def check_invariance(
    model: keras.Model, images: ArrayLike, reflections: bool = False
) -> InvarianceResult:
    """Compares a model's outputs on images with those on rotated, and perhaps mirrored, copies.

    Args:
        model: Takes one batch of images. It is run for inference, and is not changed.
        images: (count, height, width, channels), or volumes (count, depth, height, width,
            channels), scaled as the model expects. Real images and trained weights show faults that
            noise and fresh weights can hide.
        reflections: Whether mirror images should give the same outputs too.
    """
    images = check_images(images, allows_volumes=True)
    upright = _predict_flat(model, images)
    if not np.isfinite(upright).all():
        raise InputError("The model's outputs are not finite on these images.")

    transforms, tolerance = list_exact_transforms(model, images, reflections), get_tolerance(model)
    exact = np.stack([_predict_flat(model, transform(images).copy()) for transform in transforms])

    errors, scale = _measure_unsaturated_errors(exact, upright)
    broken_at = None
    # A model may lose the symmetry and win it back, as by averaging over rotated copies.
    if errors.max() >= scale * tolerance / 10:
        worst = images[np.argsort(errors)[-IMAGES_TRACED:]]
        broken_at = find_first_broken_layer(model, worst, transforms, tolerance)
    largest = float(np.abs(exact - upright).max())
    swaps_sides = images.ndim == 4 and takes_quarter_turn(model, images)
    is_square = images.shape[-3] == images.shape[-2]
    may_be_inexact = not (swaps_sides or is_square) or errors.max() >= scale * tolerance / 10
    is_exact = not may_be_inexact and largest < EXACT * max(1, np.abs(upright).max())
    same_as = map_repeated_angles(list_test_angles(model), is_exact)
    found = _measure_errors_by_angle(model, images, upright, sorted(set(same_as.values())))
    return InvarianceResult(largest, {a: found[same] for a, same in same_as.items()}, broken_at)


def check_images(images: ArrayLike, allows_volumes: bool = False) -> Array:
    images = np.asarray(ops.convert_to_numpy(images), np.float32)
    ranks = (4, 5) if allows_volumes else (4,)
    if images.ndim not in ranks or not images.size or not np.isfinite(images).all():
        volumes = " or (count, depth, height, width, channels)" if allows_volumes else ""
        raise InputError(
            f"images must be finite numbers of shape (count, height, width, channels){volumes}, "
            f"not of shape {images.shape}."
        )
    return images


def list_exact_transforms(model: keras.Model, images: Array, reflections: bool) -> list[Transform]:
    """Lists the transforms that need no resampling. A fixed oblong takes only the half turn."""
    if images.ndim == 5:
        return _list_volume_transforms(model, images, reflections)
    quarter_turns = (1, 2, 3) if takes_quarter_turn(model, images) else (2,)
    transforms: list[Transform] = [partial(np.rot90, k=k, axes=(1, 2)) for k in quarter_turns]
    if reflections:
        transforms += [partial(_mirror_and_rotate, k=k) for k in (0, *quarter_turns)]
    return transforms


def _list_volume_transforms(
    model: keras.Model, volumes: Array, reflections: bool
) -> list[Transform]:
    sides = getattr(model, "input_shape", (None,) * 5)[1:4]

    def fits(transform: Transform) -> bool:
        pairs = zip(sides, transform(volumes).shape[1:4], strict=True)
        return all(side in (None, new) for side, new in pairs)

    matrices = list_cube_symmetries(reflections)[1:]
    return [*filter(fits, (partial(transform_volumes, matrix=matrix) for matrix in matrices))]


def get_tolerance(model: keras.Model) -> float:
    """Returns the relative error that rounding explains, in the model's coarsest precision."""
    return max(TOLERANCES.get(layer.compute_dtype, 0) for layer in _list_keras_layers(model))


def map_repeated_angles(angles: list[float], is_exact: bool) -> dict[float, float]:
    """Maps each angle to the angle whose error it shares. An exact model repeats every 90°."""
    return {a: round(a % 90, 3) if is_exact and a % 90 else a for a in angles}


def _measure_errors_by_angle(
    model: keras.Model, images: Array, upright: Array, angles: list[float]
) -> dict[float, float]:
    """Measures the error at each angle. Angles share batches, as an eager call is slow to start."""
    errors: dict[float, float] = {}
    for _, alike in itertools.groupby(angles, key=round_to_quarter_turns):
        same_shape = list(alike)
        for group in np.array_split(
            same_shape,
            min(len(same_shape), math.ceil(len(same_shape) * images.size / MAX_BATCH_NUMBERS)),
        ):
            rotated = np.concatenate([_rotate(model, images, angle) for angle in group])
            differences = (
                _predict_flat(model, rotated).reshape(len(group), *upright.shape) - upright
            )
            largest = np.abs(differences).max(axis=(1, 2))
            errors |= dict(zip(group.tolist(), largest.tolist(), strict=True))
    return errors


def _rotate(model: keras.Model, images: Array, degrees: float) -> Array:
    """Rotates images, or every page of some volumes."""
    if images.ndim == 4:
        return ops.convert_to_numpy(rotate_for_model(model, images, degrees))
    pages = rotate_images(images.reshape(-1, *images.shape[2:]), degrees)
    return ops.convert_to_numpy(pages).reshape(images.shape)


def _measure_unsaturated_errors(transformed: Array, upright: Array) -> tuple[Array, float]:
    """Measures each image's error, and the size of the outputs.

    Probabilities are compared as logarithms: a saturated softmax shrinks a real fault to nothing.
    """
    if all(x.min() >= 0 and x.max() <= 1 for x in (transformed, upright)):
        transformed, upright = np.log(transformed + 1e-30), np.log(upright + 1e-30)
    return np.abs(transformed - upright).max(axis=(0, 2)), float(np.abs(upright).max())


def _predict_flat(model: keras.Model, images: Array) -> Array:
    """Predicts all of a model's outputs, flattened to one row for each image."""

    def run(batch: Array) -> Array:
        outputs = flatten_to_arrays(model(batch, training=False))
        return np.hstack([output.reshape(len(batch), -1) for output in outputs])

    return predict_in_batches(run, images)


def _mirror_and_rotate(maps: Array, k: int) -> Array:
    return np.rot90(maps[:, :, ::-1], k, axes=(1, 2))


def find_first_broken_layer(
    model: keras.Model,
    images: Array,
    transforms: list[Transform],
    tolerance: float,
) -> str | None:
    """Names the first layer whose output neither stays the same nor follows the transforms."""

    def is_close(new: Array, old: Array) -> bool:
        return new.shape == old.shape and np.abs(new - old).max() <= tolerance * np.abs(old).max()

    def follows(old: Array, new: Array, transform: Transform) -> bool:
        """Whether an output moved with the image or stood still, up to a shuffle of orientations.

        Orientations are axis -2 of oriented maps and flows, or among a plain map's channels.
        """
        if old.ndim > 2:
            axis = -1 if old.ndim == images.ndim else -2
            old, new = np.sort(old, axis), np.sort(new, axis)
        return is_close(new, old) or (old.ndim >= images.ndim and is_close(new, transform(old)))

    before = trace_layers(model, images)
    broken = []
    for transform in transforms:
        after = trace_layers(model, transform(images))
        for step, ((_, old), (_, new)) in enumerate(zip(before, after, strict=False)):
            if not all(follows(a, b, transform) for a, b in zip(old, new, strict=True)):
                broken.append(step)
        # The model's own output allows no shuffle of orientations.
        if not all(map(is_close, after[-1].outputs, before[-1].outputs)):
            broken.append(len(before) - 1)
    return before[min(broken)].name if broken else None


def _list_keras_layers(model: keras.Model) -> list[keras.Layer]:
    return [layer for layer in list_layers(model) if isinstance(layer, keras.Layer)]
