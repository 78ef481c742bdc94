"""A loaded run, through which the commands and the estimators all predict."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import keras
import numpy as np
from numpy.typing import ArrayLike

from rikeras.base.arguments import InputError, whole_number
from rikeras.base.files import require_writable
from rikeras.base.types import Array, Json, PathLike
from rikeras.config.commands import EvaluateConfig, InferenceConfig
from rikeras.config.data import ReadingConfig
from rikeras.config.options import FlagValue
from rikeras.data.sources.examples import Examples
from rikeras.data.sources.inputs import Inputs, list_inputs
from rikeras.inference.evaluation import Metrics, evaluate_run
from rikeras.inference.series import predict_frames
from rikeras.io.images import Reader, Unreadable
from rikeras.io.inputs import ImageInput
from rikeras.models.backbones.licences import describe_licences
from rikeras.runs.devices import explain_out_of_memory
from rikeras.runs.migrations import add_missing_resizing
from rikeras.runs.run import Run, open_run
from rikeras.serving.export import write_export
from rikeras.serving.served_model import EdgeFormats, ServedModel
from rikeras.tasks.parts.inference import Explanation, LoadedModel, PredictOptions
from rikeras.tasks.parts.results import Result

T = TypeVar("T")

logger = logging.getLogger(__name__)


def load(
    run: PathLike,
    *,
    pages: str | int | None = None,
    no_data: float | None = None,
    max_pixels: int | None = None,
) -> "Predictor":
    """Opens a run folder, which `rikeras train` or an estimator's `save` wrote.

    The keywords are those of `rikeras.data.read_image`. By default, files are read as the run's
    training files were.
    """
    opened = open_run(run)
    given = {"pages": pages, "no_data": no_data, "max_pixels": max_pixels}
    images = opened.config.images.replace(**{k: v for k, v in given.items() if v is not None})
    return Predictor(opened, Reader.from_config(images))


def load_predictor(config: InferenceConfig) -> "Predictor":
    return load(
        config.run or "", pages=config.pages, no_data=config.no_data, max_pixels=config.max_pixels
    )


class Predictor:
    """A trained run of any task. `rikeras.load` makes one.

    The `inputs` of its methods are one image or several. Each may be a path, a folder, a Pillow
    image, or an array of raw pixels, (height, width) or (height, width, channels). An array with
    one more axis in front is a batch. An image that cannot be used raises a `ValueError` that names
    it and the cause.
    """

    def __init__(self, run: Run, reader: Reader | None = None) -> None:
        self.run, self._reader = run, reader or Reader.from_config(run.config.images)

    @property
    def model(self) -> keras.Model:
        """The Keras model, which takes raw pixel values."""
        return self.run.model

    @property
    def class_names(self) -> list[str]:
        """The names of the model's outputs, in order: its classes, labels or targets."""
        return self.run.task.names

    @property
    def metrics(self) -> Mapping[str, Json]:
        """The entries of the run's metrics.json."""
        return self.run.metrics

    def predict(
        self,
        inputs: Inputs,
        *,
        output_dir: PathLike | None = None,
        window: int | None = None,
        polygons: bool = False,
        probabilities: bool = False,
    ) -> list[Result]:
        """Returns one result for each image, whose fields are the columns of `rikeras predict`.

        Args:
            output_dir: Gets each image's mask or map, or the image rotated upright.
            window: Makes a classifier map each image, in squares of this side.
            polygons: Also writes each map's regions to `output_dir`, as GeoJSON.
            probabilities: Also writes each map's probabilities to `output_dir`, as a TIFF. With no
                `output_dir`, they are in each result instead.
        """
        if polygons and output_dir is None:
            raise InputError("polygons=True needs output_dir, the folder that gets the files.")
        folder = None if output_dir is None else Path(output_dir)
        options = PredictOptions(folder, window, polygons=polygons, probabilities=probabilities)
        return require_usable(self.stream(self.list_inputs(inputs), options))

    def embed(self, inputs: Inputs) -> Array:
        """Returns (images, features): what the model's last layer sees, whatever the rotation."""
        return np.array(require_usable(self.stream_embeddings(self.list_inputs(inputs))))

    def explain(self, inputs: Inputs) -> list[Explanation]:
        """Returns an occlusion map for each image, which shows what its prediction rests on."""
        return require_usable(self.stream_explanations(self.list_inputs(inputs)))

    @explain_out_of_memory()
    def evaluate(
        self,
        data: Inputs | None = None,
        labels: Inputs | None = None,
        *,
        groups: ArrayLike | None = None,
        **flags: FlagValue,
    ) -> Metrics:
        """Scores the run on labelled images that it did not learn from, by angle and by class.

        Args:
            data: A source as for `rikeras train`, or images whose `labels` follow. By default,
                it is the run's own source.
            groups: With `labels`, each image's patient or other group.
            flags: Any other flags of `rikeras evaluate`, such as `part="all"`.

        Returns:
            The scores, as a dictionary with the keys of metrics.json. Printing it gives a table.
        """
        examples = None
        if isinstance(labels, str | Path) and isinstance(data, str | Path):
            flags |= {"data": str(data), "labels": str(labels)}
        elif labels is not None and data is not None:
            examples = Examples.from_python(data, labels, groups)
        elif isinstance(data, str | Path):
            flags["data"] = str(data)
        elif data is not None or labels is not None:
            raise InputError("Give evaluate a folder, a table or an .npz, or images and labels.")
        if unknown := sorted(set(flags) - set(EvaluateConfig.list_flags())):
            raise InputError(f"{unknown[0]} is not a flag of 'rikeras evaluate'.")
        reading = {name: getattr(self._reader, name) for name in ReadingConfig.list_flags()}
        return evaluate_run(
            self.run, EvaluateConfig(**{"run": self.run.name, **reading, **flags}), examples
        )

    def export(
        self,
        export_dir: PathLike = "saved_models",
        *,
        tflite: bool = False,
        onnx: bool = False,
        int8: bool = False,
    ) -> Path:
        """Writes the next numbered SavedModel in `export_dir`, and returns its folder.

        Args:
            tflite: Also writes model.tflite into it.
            onnx: Also writes model.onnx into it.
            int8: Also writes model-int8.tflite, for a frozen model.
        """
        run = self.run
        require_writable("--export_dir", Path(export_dir))
        for warning in run.metrics["warnings"]:
            logger.warning(warning)
        if run.task.fit_ood_detector and not run.ood_detector:
            logger.warning(f"{describe_missing_detector(run)}, so no novelty is served.")
        for backbone, licence in describe_licences(run.model).items():
            logger.info(f"Licence of {backbone}: {licence}")
        model = add_missing_resizing(run.model, run.format)
        served = ServedModel(model, run.task, run.format, self._reader, run.ood_detector)
        return write_export(served, Path(export_dir), EdgeFormats(tflite, onnx, int8))

    def list_inputs(self, inputs: Inputs) -> list[ImageInput]:
        """Lists the images without reading them, for the `stream` methods."""
        return list_inputs(inputs, self.run.format)

    def stream(
        self, images: Sequence[ImageInput], options: PredictOptions
    ) -> Iterator[Result | Unreadable]:
        """As `predict`, but one at a time, and with an error in place of an unusable image."""
        if options.window is not None:
            whole_number("window", options.window)
        predict = partial(self.run.task.inference.predict, self.loaded, options=options)
        results = predict_frames(predict, images, options, self._reader)
        if options.output_dir:
            require_writable("--output_dir", options.output_dir)
        return results

    def stream_embeddings(self, images: Sequence[ImageInput]) -> Iterator[Array | Unreadable]:
        return self.run.task.inference.embed(self.loaded, images)

    def stream_explanations(
        self, images: Sequence[ImageInput]
    ) -> Iterator[Explanation | Unreadable]:
        return self.run.task.inference.explain(self.loaded, images)

    @cached_property
    def loaded(self) -> LoadedModel:
        """The model as the task's inference takes it."""
        run = self.run
        return LoadedModel(run.framed_model, run.format, self._reader, run.ood_detector)

    def __repr__(self) -> str:
        return f"<Predictor of {self.run.name}: {self.run.task.targets.describe()}>"


def describe_missing_detector(run: Run) -> str:
    return f"{run.name} has no novelty.npz, which a run gets if it is trained again"


@explain_out_of_memory()
def require_usable(results: Iterable[T | Unreadable]) -> list[T]:
    """Returns the results, or raises the first error among them."""
    usable = []
    for result in results:
        if isinstance(result, Unreadable):
            raise result
        usable.append(result)
    return usable
