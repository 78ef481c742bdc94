"""Applies an anomaly detector to a user's images, in Python and in an export."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from rikeras.base.arguments import InputError
from rikeras.base.tf32 import without_tf32
from rikeras.base.types import Array, Tensor
from rikeras.io.images import Unreadable
from rikeras.io.inputs import ImageInput
from rikeras.io.parallel import for_each_file
from rikeras.io.placement import place_in_frame
from rikeras.io.writers import write_image
from rikeras.tasks.anomaly.maps import draw_heat_map, enlarge_map
from rikeras.tasks.anomaly.state import AnomalyState
from rikeras.tasks.parts.inference import (
    OUT_OF_RANGE,
    Explanation,
    Inference,
    LoadedModel,
    PredictOptions,
    compute_outputs,
)
from rikeras.tasks.parts.results import OOD_COLUMNS, Result, Summand
from rikeras.tasks.parts.serving import ServedOutputs


@dataclasses.dataclass(frozen=True, kw_only=True)
class AnomalyResult(Result):
    """How unusual one image is, and where.

    Attributes:
        anomalous: Whether the score is above the run's threshold.
        score: That of the most unusual patch. A usual good image scores 1, and none is lower.
        heat_map: Each pixel's score, (height, width).
    """

    anomalous: bool
    score: float
    heat_map: Array | None = dataclasses.field(default=None, repr=False)

    def list_summands(self) -> list[Summand]:
        return [Summand("count_anomalous", int(self.anomalous), "sum"), *super().list_summands()]


class _Framed(NamedTuple):
    """An image in the model's frame, with its own sides and the frame's pixels for each of its."""

    pixels: Array
    sides: tuple[int, ...]
    zoom: Array


@dataclasses.dataclass(frozen=True)
class AnomalyInference(Inference):
    state: AnomalyState

    def list_columns(self, options: PredictOptions, with_details: bool) -> list[str]:
        return ["path", "anomalous", "score", *(OOD_COLUMNS if with_details else ())]

    def predict(
        self, loaded: LoadedModel, images: Sequence[ImageInput], options: PredictOptions
    ) -> Iterator[Result | Unreadable]:
        options.refuse_map_files()
        if options.window:
            raise InputError("--window is for a classifier; heat maps need only --output_dir.")
        return self._predict(loaded, images, options)

    def embed(
        self, loaded: LoadedModel, images: Sequence[ImageInput]
    ) -> Iterator[Array | Unreadable]:
        raise InputError("An anomaly detector has no embedding; use rikeras.FeatureExtractor.")

    def explain(
        self, loaded: LoadedModel, images: Sequence[ImageInput]
    ) -> Iterator[Explanation | Unreadable]:
        for image, each in zip(images, self._run(loaded, images), strict=True):
            if isinstance(each, Unreadable):
                yield each
            else:
                heat_map = self._enlarge(*each)
                yield Explanation(image.path, heat_map, self._draw(loaded, image, heat_map))

    def _predict(
        self, loaded: LoadedModel, images: Sequence[ImageInput], options: PredictOptions
    ) -> Iterator[Result | Unreadable]:
        for image, each in zip(images, self._run(loaded, images), strict=True):
            if isinstance(each, Unreadable):
                yield each
                continue
            score, heat_map, saved = float(each[0].max()), None, None
            if options.keeps_mask or options.output_dir:
                heat_map = self._enlarge(*each)
                if folder := options.find_folder(image):
                    picture = self._draw(loaded, image, heat_map)
                    saved = str(write_image(folder, image.name.with_suffix(".png"), picture))
            anomalous = bool(score > np.float32(self.state.threshold))
            yield AnomalyResult(
                path=image.path,
                picture_path=saved,
                anomalous=anomalous,
                score=score,
                heat_map=heat_map if options.keeps_mask else None,
                unfamiliar=anomalous,
                novelty=score / self.state.threshold,
                cells=[("anomalous", anomalous), ("score", score)],
            )

    def _run(
        self, loaded: LoadedModel, images: Sequence[ImageInput]
    ) -> Iterator[tuple[Array, _Framed] | Unreadable]:
        compute = without_tf32()(loaded.trace(compute_outputs))
        results = for_each_file(partial(_frame, loaded), images, "Predicting")
        for image, framed in zip(images, results, strict=True):
            if isinstance(framed, Unreadable):
                yield framed
            elif np.isfinite(cells := compute(framed.pixels[None])[0]).all():
                yield cells, framed
            else:
                yield Unreadable(image.name, OUT_OF_RANGE)

    def _enlarge(self, cells: Array, framed: _Framed) -> Array:
        return enlarge_map(cells, framed.sides, len(framed.pixels) * self.state.cell / framed.zoom)

    def _draw(self, loaded: LoadedModel, image: ImageInput, heat_map: Array) -> Array:
        return draw_heat_map(image.read(loaded.reader), heat_map, self.state)


def _frame(loaded: LoadedModel, image: ImageInput) -> _Framed:
    image_format, pixels = loaded.format, image.read(loaded.reader)
    conversion = image_format.plan(pixels, image.name, loaded.reader.no_data, image.read_metadata)
    zoom = place_in_frame(image_format, pixels.shape, conversion.stretch)[1, ::-1]
    return _Framed(image_format.apply(pixels, conversion, image.name), pixels.shape[:2], zoom)


class ServedAnomalies(ServedOutputs):
    main_output = "score"

    def __init__(self, state: AnomalyState) -> None:
        self._threshold = state.threshold

    def compute(self, outputs: Tensor) -> dict[str, Tensor]:
        """An image that is refused has NaN for its map and its score, and counts as anomalous."""
        score = tf.reduce_max(outputs, axis=(1, 2)) + 0 * outputs[:, 0, 0]  # A max may skip NaN.
        is_good = tf.cast(score <= self._threshold, tf.int32)
        return {"score": score, "anomalous": 1 - is_good, "heat_map": outputs}
