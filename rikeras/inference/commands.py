"""The commands that use a run, as functions of their configs."""

import itertools
import logging
import os
import posixpath
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rikeras.base.arguments import InputError
from rikeras.config.commands import EvaluateConfig, ExportConfig, PredictConfig
from rikeras.data.sources.channels import refuse_channel_files
from rikeras.data.sources.dispatch import is_table
from rikeras.data.sources.inputs import Inputs, add_subfolders, list_files_and_arrays
from rikeras.data.sources.path_tables import PathTable, read_path_table
from rikeras.data.sources.remote import RemoteImage, list_remote_images
from rikeras.data.sources.tables import TABLE_SUFFIXES
from rikeras.inference.batch import BatchPrediction
from rikeras.inference.chunks import Predictions, Source
from rikeras.inference.evaluation import Metrics
from rikeras.inference.predictor import Predictor, describe_missing_detector, load, load_predictor
from rikeras.inference.tables import FramePrediction, Layout, Row, Table
from rikeras.io import urls
from rikeras.io.images import Unreadable
from rikeras.io.inputs import FileInput

logger = logging.getLogger(__name__)


class Prediction(NamedTuple):
    """A classifier's row."""

    path: str
    label: str
    probability: float


def predict(config: PredictConfig, paths: Inputs) -> Iterator[Row | Unreadable]:
    """Yields the row of `rikeras predict` for each file, or the error if it cannot be used.

    Folders are searched, to any depth. A classifier's row is a `Prediction`. Another task's, or one
    with `details`, is a tuple of the path and the other columns.
    """
    columns, rows = predict_table(load_predictor(config), config, paths)
    if tuple(columns) != Prediction._fields:
        return rows
    return (row if isinstance(row, Unreadable) else Prediction._make(row) for row in rows)


def predict_table(predictor: Predictor, config: PredictConfig, paths: Inputs) -> Table:
    """Refuses a bad request at once, and predicts as the rows are read."""
    sources, layout = _list_sources(predictor, config, paths)
    batch = BatchPrediction(predictor, config, sources)
    columns = predictor.run.task.inference.list_columns(batch.options, config.details)
    if columns[1] == "mask" and not (config.output_dir or config.by):
        logger.info("No map is saved without --output_dir; these are only the classes' totals.")
    if config.details and predictor.run.task.fit_ood_detector and not predictor.run.ood_detector:
        logger.warning(
            f"{describe_missing_detector(predictor.run)}, so the columns unfamiliar and novelty "
            "are empty."
        )
    by_image: Iterator[Predictions] = batch.run()
    if isinstance(sources[0], RemoteImage):  # To look at every file would be to copy it twice.
        first = next(by_image)
        has_frames = any(isinstance(x, FramePrediction) and x.frame for x in first)
        by_image = itertools.chain([first], by_image)
    else:
        has_frames = batch.has_frames
    return layout.make_table(columns, _number_predictions(by_image, has_frames), has_frames)


def _number_predictions(
    by_image: Iterator[Predictions], has_frames: bool
) -> Iterator[tuple[int, FramePrediction | Unreadable]]:
    for number, predictions in enumerate(by_image):
        if isinstance(first := predictions[0], FramePrediction) and first.frame and not has_frames:
            reason = "is a time series, and the first URL is not; predict it separately"
            predictions = [Unreadable(first.path or "", reason)]
        yield from ((number, each) for each in predictions)


def _list_sources(
    predictor: Predictor, config: PredictConfig, paths: Inputs
) -> tuple[Sequence[Source], Layout]:
    """Lists the images of a table, or those of files, folders and URLs."""
    given = paths if isinstance(paths, list | tuple) else [paths]
    texts = [os.fspath(x) for x in given if isinstance(x, str | os.PathLike)]
    bands = predictor.run.format.file_bands or predictor.run.format.shape[2]
    if len(texts) == len(given) == 1 and (table := _read_table(texts[0], config, bands)):
        names = [str(path) for path, _ in table.rows]
        layout = Layout(names, table.headings, [cells for _, cells in table.rows], config.by)
        if urls.is_url(names[0]):
            return list_remote_images(names, are_files=True), layout
        refuse_channel_files([*map(Path, names)])
        return add_subfolders([FileInput(Path(name)) for name in names]), layout
    if config.path_column or config.images:
        raise InputError("--path_column and --images are for one table of images.")
    sources: Sequence[Source]
    if count := sum(map(urls.is_url, texts)):
        if count < len(given):
            raise InputError("Give URLs or local files, not both.")
        sources = list_remote_images(texts)
    else:
        sources = list_files_and_arrays(paths, predictor.run.format)
    if config.output_dir:
        sources = _drop_outputs(sources, texts, config.output_dir)
    names = [each.path or str(each.name) for each in sources] if config.by else []
    return sources, Layout(names, (), (), config.by)


def _drop_outputs(sources: Sequence[Source], given: Sequence[str], folder: str) -> Sequence[Source]:
    """An output folder that lies inside an input folder holds an earlier command's maps."""

    def locate(path: str) -> str:
        return (path if urls.is_url(path) else Path(os.path.abspath(path)).as_posix()).rstrip("/")

    prefix = f"{locate(folder)}/"
    if any(f"{locate(path)}/".startswith(prefix) for path in given):
        return sources
    return [x for x in sources if not (x.path and locate(x.path).startswith(prefix))] or sources


def _read_table(path: str, config: PredictConfig, bands: int) -> PathTable | None:
    if is_table(path):
        return read_path_table(Path(path), config, bands)
    if not (urls.is_url(path) and path.lower().endswith(TABLE_SUFFIXES)):
        return None
    folder, name = posixpath.split(path)
    with tempfile.TemporaryDirectory() as scratch:
        urls.download(path, copy := Path(scratch, name))
        return read_path_table(copy, config, bands, folder)


def evaluate(config: EvaluateConfig) -> Metrics:
    """Returns the scores of metrics.json, and which images they are for."""
    flags = {name: value for name, value in config.as_flags().items() if value is not None}
    return load_predictor(config).evaluate(**flags)


def export(config: ExportConfig) -> Path:
    """Writes a run's model as the next version for a server, and returns that folder."""
    predictor = load(config.run or "", max_pixels=config.max_pixels)
    return predictor.export(
        config.export_dir, tflite=config.tflite, onnx=config.onnx, int8=config.int8
    )
