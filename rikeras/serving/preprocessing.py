"""What `rikeras predict` does to pixels before the model, in operations for any export."""

import dataclasses
from collections.abc import Callable
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from rikeras.data.pipeline.preprocessing import RESIZING
from rikeras.io.formats import ImageFormat
from rikeras.io.no_data import COMMON_MARKERS, HUGE
from rikeras.layers.export_context import is_tensorflow_export
from rikeras.layers.resize import FitToFrame, ResizeToSquare, lay_in_frame, resize_to_frame
from rikeras.serving.no_data import find_band_means, find_common_markers
from rikeras.serving.served_model import ServedModel
from rikeras.serving.value_ranges import is_on_another_scale


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    served: ServedModel

    def predict(self, run_model: Callable[[tf.Tensor], tf.Tensor], images: tf.Tensor) -> tf.Tensor:
        """Returns the outputs for a batch, with NaN wherever `rikeras predict` gives none."""
        if images.shape.rank != 4:  # A user's model may take vectors.
            is_usable = tf.reduce_all(tf.abs(images) < HUGE, range(1, images.shape.rank))
            return _keep_images(run_model(images), is_usable)
        if is_tensorflow_export():  # The search for gaps can take longer than a small network.
            is_plain = tf.reduce_min(images) > max(COMMON_MARKERS)
            is_plain &= tf.reduce_sum(tf.abs(images)) < HUGE  # A sum keeps any NaN.
            branches = (partial(each, images) for each in (self._pass_plain, self._fill_gaps))
            images, has_data, is_usable = tf.cond(is_plain, *branches)
        else:
            images, has_data, is_usable = self._fill_gaps(images)
        if self.served.task.serving.gap_fill is not None:
            return tf.where(has_data & is_usable[:, None, None, None], run_model(images), np.nan)
        return _keep_images(run_model(self.fit_to_model(images)), is_usable)

    def _pass_plain(self, images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Does `_fill_gaps` for a batch that has none."""
        has_data = tf.ones_like(images[..., :1], tf.bool)
        return images, has_data, self._is_on_scale(images, tf.constant(True))

    def _fill_gaps(self, images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns the filled images, the pixels with data in every band, and the usable images."""
        no_data = self.served.reader.no_data
        images, is_finite, is_marker = _find_no_data(images, self.served.format)
        has_data = is_finite & ~is_marker
        is_whole = tf.reduce_all(has_data, -1, keepdims=True)
        is_usable = self._is_on_scale(images, has_data)
        if (gap_fill := self.served.task.serving.gap_fill) is not None:
            images = tf.where(is_whole, images, np.array(gap_fill, np.float32))
        elif no_data is None:
            # NaN is taken for a gap only beside a marker, and a band's mean needs some data.
            is_usable &= tf.reduce_all(is_finite, (1, 2, 3)) | tf.reduce_any(is_marker, (1, 2, 3))
            is_usable &= tf.reduce_all(tf.reduce_any(has_data, (1, 2)), 1)
            images = tf.where(has_data, images, find_band_means(images, has_data))
        else:
            images = tf.where(has_data, images, float(no_data))
        return images, is_whole, is_usable

    def _is_on_scale(self, images: tf.Tensor, has_data: tf.Tensor) -> tf.Tensor:
        image_format, no_data = self.served.format, self.served.reader.no_data
        if not (trained := image_format.value_range):
            return tf.ones(tf.shape(images)[:1], tf.bool)
        counts = has_data if no_data is None else has_data & (images != no_data)
        return ~is_on_another_scale(images, counts, trained, image_format.dtype)

    def fit_to_model(self, images: tf.Tensor) -> tf.Tensor:
        """Brings images to the frame, if the model takes any size but does not resize them."""
        image_format = self.served.format
        is_framed = images.shape[1:3] == image_format.shape[:2]
        if None in self.served.model.input_shape[1:3] and not (self._resizing or is_framed):
            return fit_to_frame(images, image_format)
        return images

    def to_image(self, outputs: tf.Tensor, images: tf.Tensor) -> tf.Tensor:
        """Converts any positions among the outputs to the images' own pixels."""
        symmetry, image_format = self.served.task.symmetry, self.served.format
        if not symmetry.has_positions:
            return outputs
        sides = tf.cast(tf.shape(images)[1:3], tf.float32)
        zoom = image_format.zoom or tf.reduce_min(image_format.shape[:2] / sides)
        return symmetry.to_image(outputs, tf.stack([sides[::-1] / 2, [zoom, zoom]])[None])

    @property
    def file_format(self) -> ImageFormat:
        """What files are decoded to. A model that resizes images gets them at their own size.

        Two layers leave an image of their frame as it is, so their files can be resized first,
        as `rikeras predict` does, and then share a batch.
        """
        is_resized = self._resizing and not isinstance(self._resizing, ResizeToSquare | FitToFrame)
        if is_resized or self.served.task.symmetry.has_positions:
            return dataclasses.replace(self.served.format, shape=self.served.model.input_shape[1:])
        return self.served.format

    @property
    def _resizing(self) -> keras.Layer | None:
        return next((layer for layer in self.served.model.layers if layer.name == RESIZING), None)


def fit_to_frame(images: tf.Tensor, image_format: ImageFormat) -> tf.Tensor:
    """Does `ImageFormat.to_frame` to a batch. A format with no frame leaves it as it is."""
    if not image_format.has_frame:
        return images
    fit = lay_in_frame if image_format.may_rotate else resize_to_frame
    return fit(images, *image_format.shape[:2])


def _find_no_data(
    images: tf.Tensor, image_format: ImageFormat
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns the images made finite, where they were finite, and where they mark no data."""
    is_finite = tf.abs(images) < np.inf
    # oneDNN's ReLU turns NaN into 0, which would give an image with no data a prediction. And
    # tf2onnx selects by multiplying, so only a test for NaN can replace one.
    images = tf.clip_by_value(tf.where(tf.math.is_nan(images), HUGE, images), -HUGE, HUGE)
    is_marker = find_common_markers(images, is_unsigned=image_format.dtype != "float32")
    return images, is_finite, is_marker | (is_finite & (tf.abs(images) >= HUGE))


def _keep_images(outputs: tf.Tensor, is_kept: tf.Tensor) -> tf.Tensor:
    """Returns the outputs, with NaN for the other images."""
    return tf.where(tf.reshape(is_kept, [-1] + [1] * (outputs.shape.rank - 1)), outputs, np.nan)
