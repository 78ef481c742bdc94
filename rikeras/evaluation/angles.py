"""Runs a model on images, upright or rotated."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeAlias, overload, runtime_checkable

import keras
import numpy as np
from keras import ops

from rikeras.base import keras_private
from rikeras.base.progress import track_progress
from rikeras.base.tf32 import without_tf32
from rikeras.base.types import Array, Tensor
from rikeras.geometry.angles import list_orientation_angles
from rikeras.geometry.rotation import rotate_images

ANGLES = list_orientation_angles(48)  # Every 7.5°, so most lie between any model's orientations.
EIGHTHS = list_orientation_angles(8)
BATCH_SIZE = 100


@runtime_checkable
class ImageArray(Protocol):
    """Images that can be indexed as an array is, though they may be read from disk on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice | Array, /) -> Array: ...


Images: TypeAlias = ImageArray | Iterable[object]  # Or batches, with or without their labels.


def list_test_angles(model: keras.Model) -> list[float]:
    """Lists the angles at which to test a model: a fine grid, and those halfway between its own."""
    counts = {
        getattr(layer, "rotations", None) for layer in keras_private.list_nested_layers(model)
    }
    halfway = (list_orientation_angles(2 * n)[1::2] for n in counts if isinstance(n, int))
    return sorted({round(float(angle), 3) for angle in itertools.chain(ANGLES, *halfway)})


def takes_quarter_turn(model: keras.Model, images: ImageArray) -> bool:
    """Whether the model takes the images rotated by 90°, as one fixed to an oblong does not."""
    sides = getattr(model, "input_shape", (None,) * 4)[1:3]
    return images.shape[1] == images.shape[2] or tuple(sides) == (None, None)


@overload
def round_to_quarter_turns(degrees: float) -> int: ...
@overload
def round_to_quarter_turns(degrees: Array) -> Array: ...
def round_to_quarter_turns(degrees: float | Array) -> int | Array:
    """Rounds to whole quarter turns. Ties go down, so angles 90° apart leave equal remainders."""
    return np.ceil(degrees / 90 - 0.5).astype(int)


def rotate_for_model(
    model: keras.Model, images: Array, degrees: float | Array, fill: str = "nearest"
) -> Tensor:
    """Rotates images. Oblong ones swap their sides if the model allows it, and so lose less."""
    if np.ndim(degrees) == 0 and takes_quarter_turn(model, images):
        quarters = int(round_to_quarter_turns(degrees))
        images, degrees = np.rot90(images, quarters, axes=(1, 2)), degrees - 90 * quarters
    images = np.ascontiguousarray(images, np.float32)
    return (
        rotate_images(images, degrees, fill) if np.any(degrees) else ops.convert_to_tensor(images)
    )


def rotate_with_pillow(image: Array, degrees: float) -> Array:
    """Rotates bicubically, so the blur differs from training's. The nearest edge fills corners."""
    from PIL import Image  # `import rikeras` needs only Keras and NumPy.

    margin = max(image.shape[:2]) // 2 + 2
    inner = (slice(margin, -margin),) * 2
    bands = (np.pad(np.float32(band), margin, "edge") for band in np.moveaxis(image, 2, 0))
    rotated = (Image.fromarray(x).rotate(float(degrees), Image.Resampling.BICUBIC) for x in bands)
    pixels = np.dstack([np.asarray(each)[inner] for each in rotated]).clip(image.min(), image.max())
    return (pixels if image.dtype.kind == "f" else np.rint(pixels)).astype(image.dtype)


@without_tf32()
def predict_in_batches(
    run: Callable[[Array], Array], images: Images, description: str = ""
) -> Array:
    """Concatenates the results of `run` on batches. A `description` shows a progress bar."""
    return np.concatenate(
        [_run_batch(run, batch) for batch in _iterate_batches(images, description)]
    )


def _iterate_batches(images: Images, description: str) -> Iterator[Array]:
    if not isinstance(images, ImageArray):
        return (keras.utils.unpack_x_y_sample_weight(batch)[0] for batch in images)
    starts = range(0, len(images), BATCH_SIZE)
    tracked = track_progress(starts, description, len(starts), "batches") if description else starts
    return (images[start : start + BATCH_SIZE] for start in tracked)


def _run_batch(run: Callable[[Array], Array], batch: Array) -> Array:
    """Runs a batch, doubling a single image, which oneDNN may convolve hundreds of times slower."""
    return run(np.repeat(batch, 2, axis=0))[:1] if len(batch) == 1 else run(batch)


def predict_at_angle(
    model: keras.Model,
    images: Images,
    degrees: float | Array,
    fill: str = "nearest",
    description: str = "",
) -> Array:
    """Predicts with the images rotated by one angle, or by one angle for each image."""
    angles = iter(np.asarray(degrees)) if np.ndim(degrees) else None

    def run(batch: Array) -> Array:
        batch_degrees = (
            np.resize([*itertools.islice(angles, len(batch))], len(batch)) if angles else degrees
        )
        return model.predict_on_batch(rotate_for_model(model, batch, batch_degrees, fill))

    return predict_in_batches(run, images, description)


def predict_at_random_angles(
    model: keras.Model, images: ImageArray, fill: str = "nearest", description: str = ""
) -> Array:
    """Predicts at the angles of `draw_test_angles`. Oblong images swap their sides if they may."""
    angles = draw_test_angles(len(images))
    if images.shape[1] == images.shape[2] or not takes_quarter_turn(model, images):
        return predict_at_angle(model, images, angles, fill, description)
    quarters, outputs = round_to_quarter_turns(angles) % 4, []
    for count in np.unique(quarters):
        (rows,) = np.nonzero(quarters == count)
        for batch_rows in np.split(rows, range(BATCH_SIZE, len(rows), BATCH_SIZE)):
            rotated = np.rot90(images[batch_rows], count, axes=(1, 2))
            outputs.append(predict_at_angle(model, rotated, angles[batch_rows] - 90 * count, fill))
    return np.concatenate(outputs)[np.argsort(np.argsort(quarters, kind="stable"))]


def draw_test_angles(count: int) -> Array:
    """Draws uniform angles, with a fixed seed."""
    return np.random.default_rng(0).uniform(0, 360, count)


def sort_by_nearness(drawn: Array, angle: float) -> Array:
    """Returns the indices of the drawn angles, from the nearest to `angle` in any quarter turn."""
    return np.argsort(np.abs((drawn - angle + 45) % 90 - 45))


def draw_test_eighths(count: int) -> Array:
    """Draws multiples of 45°, with a fixed seed, as the thesis's test does."""
    return np.random.default_rng(0).choice(EIGHTHS, count)
