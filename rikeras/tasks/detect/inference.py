"""Detects, measures and writes the objects in a user's images, and serves them."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

from rikeras.base.arguments import InputError
from rikeras.base.files import create_new_files
from rikeras.base.progress import track_progress
from rikeras.base.types import Array, Tensor
from rikeras.evaluation.ood_checks import OODChecks
from rikeras.io.areas import find_pixel_areas
from rikeras.io.conformed_image import ConformedImage
from rikeras.io.images import Unreadable
from rikeras.io.inputs import ImageInput, name_output
from rikeras.io.windows import WindowedImage
from rikeras.layers.star import SCORE
from rikeras.tasks.detect import files
from rikeras.tasks.detect.decoding import Detections, decode, find_pairs_in_graph, mark_peaks
from rikeras.tasks.detect.detector import Detector
from rikeras.tasks.detect.measurements import DetectedObject, measure_objects, paint_objects
from rikeras.tasks.detect.objects import Objects
from rikeras.tasks.detect.state import DetectionState
from rikeras.tasks.parts.inference import (
    Explanation,
    Inference,
    LoadedModel,
    PredictOptions,
    predict_tile,
)
from rikeras.tasks.parts.pairs import open_pixels
from rikeras.tasks.parts.results import OOD_COLUMNS, Cell, Result, Summand
from rikeras.tasks.parts.serving import MAX_UNTILED_PIXELS, ServedOutputs


@dataclasses.dataclass(frozen=True, kw_only=True)
class DetectionResult(Result):
    """The objects in one image.

    Attributes:
        count, counts: Their number, in all and by class.
        objects: Each with its measurements, the surest first.
        unit: Of their lengths: "m" or "um" if the file gives its pixel size, and otherwise "px".
        files: The paths of the table, the GeoJSON and the numbered image, if they were written.
    """

    count: int
    counts: dict[str, int]
    unit: str
    objects: list[DetectedObject] = dataclasses.field(repr=False)
    files: Sequence[str] = ()

    def list_summands(self) -> list[Summand]:
        return [Summand(name, count, "sum") for name, count in self.cells]


@dataclasses.dataclass(frozen=True)
class DetectionInference(Inference):
    state: DetectionState
    is_tiled = True

    def list_columns(self, options: PredictOptions, with_details: bool) -> list[str]:
        columns = ["path", "count", *(f"count_{name}" for name in self.state.names)]
        return [*columns, *OOD_COLUMNS] if with_details else columns

    def predict(
        self, loaded: LoadedModel, images: Sequence[ImageInput], options: PredictOptions
    ) -> Iterator[DetectionResult | Unreadable]:
        if options.window or options.polygons or options.probabilities:
            raise InputError(
                "--window, --polygons and --probabilities are not for a detector. With "
                "--output_dir, it writes each image's objects as a table, polygons and an image."
            )
        return self._detect_each(loaded, images, options)

    def embed(
        self, loaded: LoadedModel, images: Sequence[ImageInput]
    ) -> Iterator[Array | Unreadable]:
        raise InputError("A detector has no embedding of a whole image; use a classifier's run.")

    def explain(
        self, loaded: LoadedModel, images: Sequence[ImageInput]
    ) -> Iterator[Explanation | Unreadable]:
        raise InputError("Objects already show where; 'rikeras predict --output_dir' saves them.")

    def _detect_each(
        self, loaded: LoadedModel, images: Sequence[ImageInput], options: PredictOptions
    ) -> Iterator[DetectionResult | Unreadable]:
        checks = OODChecks(loaded.ood_detector, self.state.names)
        detector = loaded.keep(Detector, partial(Detector, loaded.model, self.state))
        map_tiles = partial(loaded.map_on_workers, predict_tile) if loaded.map_on_workers else None
        for image in track_progress(images, "Predicting", len(images), "images"):
            try:
                source = image.open(loaded.reader)
                conformed = ConformedImage(source, self.state.pair_format.image_format)
                found = detector.find_in_image(conformed, map_tiles)
                result = self._describe(found, source, options.find_folder(image))
                check = checks.check_pixels(
                    image.name, partial(open_pixels, source, self.state.pair_format)
                )
                yield dataclasses.replace(
                    result, path=image.path, unfamiliar=check.is_unfamiliar, novelty=check.score
                )
            except Unreadable as error:
                yield error
        checks.warn()

    def _describe(
        self, found: Objects, source: WindowedImage, folder: Path | None
    ) -> DetectionResult:
        names, areas, paths = self.state.names, find_pixel_areas(source), []
        objects = measure_objects(found, source, areas)
        if folder:
            colours = dict(zip(names, self.state.pair_format.coding.colours, strict=True))
            with create_new_files(folder, name_output(source.path)) as new:
                files.write_table(new, objects, source, areas.unit)
                files.write_shapes(new, objects, source, areas.unit, colours)
                files.write_numbers(new, paint_objects(found, source.shape), len(objects), source)
            paths = [str(new.paths[x]) for x in (files.TABLE, files.SHAPES, files.NUMBERS)]
        counts = {name: int(np.sum(found.classes == name)) for name in names}
        cells: list[tuple[str, Cell]] = [("count", len(objects))]
        cells += [(f"count_{name}", count) for name, count in counts.items()]
        return DetectionResult(
            cells=cells,
            count=len(objects),
            counts=counts,
            unit=areas.unit,
            objects=objects,
            files=paths,
        )


class ServedObjects(ServedOutputs):
    """Lists each image's objects, the surest first, and pads the lists to one length."""

    main_output, max_pixels, suits_edge_formats = "count", MAX_UNTILED_PIXELS, False

    def __init__(self, state: DetectionState) -> None:
        self._state = state

    def compute(self, outputs: Tensor) -> dict[str, Tensor]:
        def find_objects(maps: tf.Tensor) -> list[tf.Tensor]:
            peaks = tf.boolean_mask(maps, mark_peaks(maps, self._state.threshold))
            return [*decode(peaks, self._state, find_pairs_in_graph)]

        shapes = (
            tf.function(find_objects, autograph=False)
            .get_concrete_function(tf.TensorSpec(outputs.shape[1:]))
            .structured_outputs
        )
        specs = [tf.RaggedTensorSpec((None, *x.shape[1:]), x.dtype, ragged_rank=0) for x in shapes]
        found = Detections(*tf.map_fn(find_objects, outputs, fn_output_signature=specs))
        is_refused = tf.math.is_nan(outputs[:, 0, 0, SCORE])
        return {
            "count": tf.where(is_refused, -1, tf.cast(found.scores.row_lengths(), tf.int32)),
            "scores": found.scores.to_tensor(),
            "classes": found.classes.to_tensor(-1),
            "centres": found.centres.to_tensor(),
            "outlines": found.vertices.to_tensor(),
        }
