"""Random changes that keep an image's label."""

import dataclasses
import math

import tensorflow as tf

from rikeras.base.arguments import number, one_of
from rikeras.geometry.turning import offsets_from_centre, resample

WARP_KNOTS = 5
# How many angles each choice draws from, for one half of the images and for the other.
TURNS = {
    "none": (1, 1),
    "quarter": (4, 4),
    "eighth": (8, 8),
    "any": (3600, 3600),
    "mixed": (4, 3600),
}


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """
    Attributes:
        turns: "none", multiples of a "quarter" or an "eighth" of a turn, or "any" angle. "mixed"
            gives half of the images any angle and half a quarter turn, which does not blur them.
        mirror: Mirrors half of the images.
        shift: The longest shift along each axis, in whole pixels, as a share of that side.
        stretch: Scales by up to this share along each of two perpendicular, random directions.
        warp: Bends the image smoothly: each knot of a coarse grid moves by up to this share.
    """

    turns: str = "none"
    mirror: bool = False
    shift: float = 0.0
    stretch: float = 0.0
    warp: float = 0.0

    def __post_init__(self) -> None:
        one_of("turns", self.turns, TURNS)
        number("shift", self.shift, high=1)
        number("stretch", self.stretch, high=1)
        number("warp", self.warp, high=1)

    def __call__(self, images: tf.Tensor, seed: tf.Tensor, first: int = 0) -> tf.Tensor:
        """Resamples each image of a float batch once; corners come from the nearest edge.

        The images are changed as they would be from row `first` of a larger batch.
        """
        if self == Augmentation():
            return images
        count, size = tf.shape(images)[0], tf.shape(images)[1:3]
        draws = tf.random.stateless_uniform([first + count, 8 + 2 * WARP_KNOTS**2], seed)[first:]
        half, turn, mirror, direction = tf.unstack(draws[:, :4], axis=1)
        shifts, stretches = tf.split(2 * draws[:, 4:8] - 1, 2, axis=1)

        # Matrices act on (x, y), and map an output pixel to the input pixel that it shows.
        choices = tf.where(half < 0.5, *map(float, TURNS[self.turns]))
        matrix = _rotations(tf.floor(turn * choices) / choices)
        if self.mirror:
            matrix *= tf.where(mirror[:, None, None] < 0.5, [-1.0, 1.0], 1.0)
        if self.stretch:
            axes = _rotations(direction)
            scales = (1 + self.stretch) ** stretches
            matrix @= tf.matmul(axes * scales[:, None], axes, transpose_b=True)
        sides = tf.cast(size[::-1], tf.float32)
        shifts = tf.round(shifts * self.shift * sides)
        if not self.warp:
            return tf.ensure_shape(_affine(images, matrix, shifts), images.shape)
        grid = tf.meshgrid(offsets_from_centre(size[1]), offsets_from_centre(size[0]))
        sources = tf.einsum("nij,jhw->nhwi", matrix, tf.stack(grid)) + shifts[:, None, None]
        knots = tf.reshape(draws[:, 8:], [count, WARP_KNOTS, WARP_KNOTS, 2])
        sources += tf.image.resize(2 * knots - 1, size, "bicubic") * self.warp * sides
        return tf.ensure_shape(resample(images, sources[..., 1], sources[..., 0]), images.shape)


def _affine(images: tf.Tensor, matrix: tf.Tensor, shifts: tf.Tensor) -> tf.Tensor:
    """What `resample` would give, in one operation and under half of the time."""
    size = tf.shape(images)[1:3]
    centre = (tf.cast(size[::-1], tf.float32) - 1) / 2
    origin = centre + shifts - tf.linalg.matvec(matrix, centre)
    transforms = tf.reshape(tf.concat([matrix, origin[..., None]], axis=2), [-1, 6])
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=images,
        transforms=tf.pad(transforms, [(0, 0), (0, 2)]),
        output_shape=size,
        fill_value=0,
        interpolation="BILINEAR",
        fill_mode="NEAREST",
    )


def _rotations(full_turns: tf.Tensor) -> tf.Tensor:
    cos, sin = tf.cos(2 * math.pi * full_turns), tf.sin(2 * math.pi * full_turns)
    return tf.reshape(tf.stack([cos, -sin, sin, cos], axis=1), [-1, 2, 2])
