"""Writes a model as the next SavedModel version, with all that a server needs inside."""

import contextlib
import dataclasses
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.types.experimental import ConcreteFunction, PolymorphicFunction

from rikeras.base.arguments import InputError, number
from rikeras.base.keras_private import list_nested_layers
from rikeras.base.types import PathLike
from rikeras.config.data import MAX_PIXELS
from rikeras.evaluation.embeddings import compute_outputs_and_features
from rikeras.evaluation.out_of_distribution import OODDetector
from rikeras.io.formats import ImageFormat
from rikeras.io.images import Reader
from rikeras.models.backbones.frozen import FrozenFeatures
from rikeras.models.folding import fold_weights
from rikeras.serving import edge
from rikeras.serving.image_bytes import can_decode_to, decode_image_bytes
from rikeras.serving.metadata import write_metadata
from rikeras.serving.preprocessing import Preprocessing
from rikeras.serving.served_model import EdgeFormats, ServedModel
from rikeras.serving.versions import DRAFT_PREFIX, publish
from rikeras.serving.warmup import write_warmup
from rikeras.tasks.classify.task import ClassState, build_classify_task

EXTRAS = "assets.extra"
TFLITE, INT8, ONNX = "model.tflite", "model-int8.tflite", "model.onnx"
Served = dict[str, tf.Tensor]


def export_model(
    model: keras.Model,
    class_names: Sequence[str],
    export_dir: PathLike,
    *,
    white: float | None = None,
    tflite: bool = False,
    onnx: bool = False,
    max_pixels: int = MAX_PIXELS,
    int8: bool = False,
) -> Path:
    """Exports a Keras classifier as the next version `export_dir/<n>`, and returns that folder.

    Its `serving_default` signature takes `images`, and gives `probabilities` and `label`. To export
    a run of any task, use `rikeras.load(run).export`.

    Args:
        white: The model's value for full brightness: 1 if it takes pixels from 0 to 1, 255 for
            raw 8 bits, 4095 or 65535 for raw 16-bit files. Given that, a `serve_bytes` signature
            takes PNG and JPEG files.
        tflite: Also writes model.tflite into the version.
        onnx: Also writes model.onnx into the version.
        max_pixels: `serve_bytes` refuses a larger file from its header.
        int8: Also writes model-int8.tflite, for a head on a frozen backbone.
    """
    if len(class_names) != (count := model.output_shape[-1]):
        raise InputError(f"The model has {count} classes, but class_names has {len(class_names)}.")
    task = build_classify_task(ClassState(names=np.array([*class_names]).tolist()))
    served = ServedModel(model, task, _infer_format(model, white), Reader(max_pixels=max_pixels))
    return write_export(served, Path(export_dir), EdgeFormats(tflite, onnx, int8))


def write_export(served: ServedModel, folder: Path, formats: EdgeFormats | None = None) -> Path:
    """Exports a model of any task as the next version in `folder`, and returns that version."""
    model, formats = served.model, formats or EdgeFormats()
    if formats.int8 and not any(isinstance(x, FrozenFeatures) for x in list_nested_layers(model)):
        raise InputError("int8 is for a frozen backbone that gives classes, numbers or angles.")
    if any(formats) and not served.task.serving.suits_edge_formats:
        raise InputError(
            f"--task={served.task.name} exports only a SavedModel, not TFLite or ONNX."
        )
    if formats.onnx:
        edge.require_onnx()
    if limit := served.task.serving.max_pixels:
        reader = dataclasses.replace(served.reader, max_pixels=min(served.reader.max_pixels, limit))
        served = served._replace(reader=reader)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=DRAFT_PREFIX) as scratch:
        draft = Path(scratch, "model")
        try:
            _write_saved_model(draft, served)
        except tf.errors.OpError as error:
            cause = error.message.rpartition("; ")[2].partition(" [Op:")[0]
            raise OSError(f"The model could not be exported to {folder}: {cause}.") from error
        write_metadata(draft / EXTRAS, served)
        with _trace_model(model) as predict:
            if formats.tflite:
                edge.write_tflite(_trace_for_edge(served, predict), draft / TFLITE)
            if formats.onnx:
                first = served.task.serving.main_output
                edge.write_onnx(_trace_for_edge(served, predict), draft / ONNX, first)
        if formats.int8:
            with edge.keep_head_unquantized(model), _trace_model(model) as predict:
                edge.write_tflite(_trace_for_edge(served, predict), draft / INT8, int8=True)
        return publish(draft, folder)


@contextlib.contextmanager
def _trace_model(
    model: keras.Model, fourier: bool = False, detector: OODDetector | None = None
) -> Iterator[PolymorphicFunction]:
    """Yields one function for every signature, so that the folded filters are stored once.

    With a `detector`, its score follows each image's outputs as one more column.
    """
    images = tf.TensorSpec((None, *model.input_shape[1:]), tf.float32, name="images")

    @tf.function(input_signature=[images], autograph=False)
    def predict(images: tf.Tensor) -> tf.Tensor:
        if not detector:
            return model(images, training=False)
        outputs, features = compute_outputs_and_features(model, images)
        return tf.concat([outputs, detector.served_score(features, outputs, keras.ops)[:, None]], 1)

    with fold_weights(model, fourier):
        yield predict


def _trace_for_edge(served: ServedModel, predict: PolymorphicFunction) -> PolymorphicFunction:
    """Returns `serving_default` less its text, which many TFLite and ONNX runtimes cannot hold."""

    @tf.function(input_signature=predict.input_signature, autograph=False)
    def serve(images: tf.Tensor) -> Served:
        prepare = Preprocessing(served)
        outputs = prepare.to_image(prepare.predict(predict, images), images)
        tensors = served.task.serving.compute(outputs)
        return {name: each for name, each in tensors.items() if each.dtype != tf.string}

    return serve


def _write_saved_model(path: Path, served: ServedModel) -> None:
    prepare, detector = Preprocessing(served), served.ood_detector
    if detector and not len(detector.points):  # Pixel statistics alone cannot be served.
        detector = None

    def name_outputs(outputs: tf.Tensor) -> Served:
        if not detector:
            return served.task.serving.compute(outputs)
        return served.task.serving.compute(outputs[:, :-1]) | {"novelty": outputs[:, -1]}

    def to_image(outputs: tf.Tensor, images: tf.Tensor) -> tf.Tensor:
        if not (detector and served.task.symmetry.has_positions):
            return prepare.to_image(outputs, images)
        return tf.concat([prepare.to_image(outputs[:, :-1], images), outputs[:, -1:]], 1)

    with _trace_model(served.model, fourier=True, detector=detector) as function:
        predict = function.get_concrete_function()  # Or each caller would trace the model again.

        def serving_default(images: tf.Tensor) -> Served:
            return name_outputs(to_image(prepare.predict(predict, images), images))

        def predict_decoded(images: tf.Tensor) -> tf.Tensor:
            return to_image(predict(prepare.fit_to_model(images)), images)

        def serve_bytes(image_bytes: tf.Tensor) -> Served:
            return name_outputs(_predict_files(image_bytes, predict_decoded, prepare))

        _warn_of_unservable(predict)
        archive = keras.export.ExportArchive()
        archive.track(served.model)
        archive.add_endpoint("serving_default", serving_default, list(function.input_signature))
        if takes_bytes := can_decode_to(served.format):
            files = tf.TensorSpec((None,), tf.string, name="image_bytes")
            archive.add_endpoint("serve_bytes", serve_bytes, [files])
        archive.write_out(str(path), verbose=False)
    (path / EXTRAS).mkdir()
    write_warmup(path / EXTRAS, served.format, takes_bytes, served.reader.max_pixels)


def _predict_files(
    files: tf.Tensor, predict: Callable[[tf.Tensor], tf.Tensor], prepare: Preprocessing
) -> tf.Tensor:
    file_format, reader = prepare.file_format, prepare.served.reader
    marks_gaps = prepare.served.task.serving.gap_fill is not None

    def decode(file: tf.Tensor) -> tf.Tensor:
        return decode_image_bytes(file, file_format, reader.max_pixels, reader.no_data, marks_gaps)

    def predict_one(file: tf.Tensor) -> tf.Tensor:
        return predict(decode(file)[None])[0]

    if not file_format.has_frame:  # Images of several sizes make no batch.
        return tf.map_fn(predict_one, files, fn_output_signature=tf.float32)
    return predict(tf.map_fn(decode, files, fn_output_signature=tf.float32))


def _infer_format(model: keras.Model, white: float | None) -> ImageFormat:
    shape = model.input_shape[1:]
    if white is None:
        return ImageFormat(shape, "float32")
    number("white", white, low=1e-6, high=65535)
    if len(shape) != 3 or shape[2] not in (1, 3, 4) or shape[:2].count(None) == 1:
        raise InputError(f"white is for PNG and JPEG files, which cannot have the shape {shape}.")
    if white == 255:
        return ImageFormat(shape, "uint8", white)
    return ImageFormat(shape, "float32" if white < 255 else "uint16", white)


def _warn_of_unservable(function: ConcreteFunction) -> None:
    graph = function.graph.as_graph_def()
    nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
    needs = {node.op for node in nodes if re.search("PyFunc|^Xla", node.op)}
    needs |= {"XLA" for node in nodes if node.attr["_XlaMustCompile"].b}
    if needs:
        warnings.warn(
            f"A layer of the model needs {', '.join(sorted(needs))}, which a server may lack.",
            stacklevel=5,
        )
