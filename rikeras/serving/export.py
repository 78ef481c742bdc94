"""Writes numbered SavedModel versions, in the layout that TensorFlow Serving polls."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import keras
import tensorflow as tf

from rikeras.arguments import InputError


def export_model(
    model: keras.Model, class_names: Sequence[str], export_dir: str | os.PathLike[str]
) -> Path:
    """Exports a classifier as the next version `export_dir/<n>`, and returns that folder.

    Its `serving_default` signature takes `images`, and gives `probabilities` and `label`.
    """
    if len(class_names) != model.output_shape[-1]:
        raise InputError(
            f"The model has {model.output_shape[-1]} classes, but class_names has "
            f"{len(class_names)}."
        )

    def serve(images: tf.Tensor) -> dict[str, tf.Tensor]:
        probabilities = model(images, training=False)
        label = tf.gather(tf.constant(list(class_names)), tf.argmax(probabilities, axis=-1))
        return {"probabilities": probabilities, "label": label}

    archive = keras.export.ExportArchive()
    archive.track(model)
    images = tf.TensorSpec((None, *model.input_shape[1:]), tf.float32, name="images")
    archive.add_endpoint("serving_default", serve, input_signature=[images])

    folder = Path(export_dir)
    folder.mkdir(parents=True, exist_ok=True)
    # Renamed into place, so that a server never sees half a version.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".export-") as scratch:
        draft = Path(scratch, "model")
        try:
            archive.write_out(str(draft), verbose=False)
        except tf.errors.OpError as error:
            cause = error.message.rpartition("; ")[2].partition(" [Op:")[0]
            raise OSError(f"The model could not be exported to {folder}: {cause}.") from error
        versions = [int(path.name) for path in folder.iterdir() if path.name.isdecimal()]
        return draft.rename(folder / str(max(versions, default=0) + 1))
