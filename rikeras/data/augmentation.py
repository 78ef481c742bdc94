"""Random changes that keep an image's label."""

import dataclasses
import math

import tensorflow as tf

from rikeras.arguments import one_of

# How many angles each choice draws from.
TURNS = {"none": 1, "quarter": 4, "eighth": 8, "any": 3600}


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """
    Attributes:
        turns: "none", multiples of a "quarter" or an "eighth" of a turn, or "any" angle.
    """

    turns: str = "none"

    def __post_init__(self) -> None:
        one_of("turns", self.turns, TURNS)

    def __call__(self, images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Resamples each image of a float batch once; corners come from the nearest edge."""
        if self == Augmentation():
            return images
        count, size = tf.shape(images)[0], tf.shape(images)[1:3]
        draws = tf.random.stateless_uniform([count], seed)
        angles = tf.floor(draws * TURNS[self.turns]) * (2 * math.pi / TURNS[self.turns])
        cos, sin, zero = tf.cos(angles), tf.sin(angles), tf.zeros([count])
        y, x = tf.unstack((tf.cast(size, tf.float32) - 1) / 2)
        # Each row maps an output pixel (x, y) to the input pixel that it shows.
        rows = [cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y, zero, zero]
        changed = tf.raw_ops.ImageProjectiveTransformV3(
            images=images,
            transforms=tf.stack(rows, axis=1),
            output_shape=size,
            fill_value=0.0,
            interpolation="BILINEAR",
            fill_mode="NEAREST",
        )
        return tf.ensure_shape(changed, images.shape)
