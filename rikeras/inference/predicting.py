"""An answer for each image file."""

import contextlib
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rikeras.base.arguments import InputError
from rikeras.base.files import written_whole
from rikeras.data.reading.images import SUFFIXES, Reader, Unreadable
from rikeras.data.sources.listing import files_under, is_image
from rikeras.data.sources.loading import for_each_file
from rikeras.data.sources.spreadsheets import ENCODING, path_cell, text_cell, write_row
from rikeras.evaluation.angles import predictions
from rikeras.inference.config import PredictConfig, RunConfig
from rikeras.runs.saved_run import SavedRun

BATCH_SIZE = 32


class Prediction(NamedTuple):
    path: str
    label: str
    probability: float


def predict(config: RunConfig, paths: Iterable[str | os.PathLike[str]]) -> Iterator[Any]:
    """For each file in order, its row or `Unreadable`. Folders are searched, to any depth.

    A classifier's row is a `Prediction`. Another task's is a tuple of the path and its columns.
    """
    return _results(SavedRun(config), paths)


def _results(run: SavedRun, paths: Iterable[Any]) -> Iterator[Any]:
    files, model, reader = _image_files([*map(Path, paths)]), run.model, Reader.of(run.config)
    row = Prediction._make if tuple(run.task.columns) == Prediction._fields[1:] else tuple

    def results() -> Iterator[Any]:
        images = for_each_file(lambda path: run.format.read(path, reader), files, "Predicting")
        pairs = zip(files, images, strict=True)
        while batch := list(itertools.islice(pairs, BATCH_SIZE)):
            good = [image for _, image in batch if not isinstance(image, Unreadable)]
            outputs = iter(predictions(model.predict_on_batch, np.stack(good)) if good else ())
            for path, image in batch:
                if isinstance(image, Unreadable):
                    yield image
                elif np.isfinite(output := next(outputs)).all():
                    yield row((str(path), *run.task.cells(output)))
                else:
                    yield Unreadable(path, "has pixels far outside the training images' range")

    return results()


def predict_to_csv(
    config: PredictConfig, paths: Iterable[str], complain: Callable[[Unreadable], None]
) -> int:
    """Writes to `config.output` or standard output. Returns the number of unreadable files."""
    if config.output and os.path.lexists(config.output):
        raise InputError(f"--output={config.output} exists; give the name of a new file.")
    results, unreadable = _results(run := SavedRun(config), paths), 0
    with contextlib.ExitStack() as stack:
        file = sys.stdout
        if config.output:
            draft = stack.enter_context(written_whole(Path(config.output)))
            file = stack.enter_context(draft.open("w", -1, ENCODING, "surrogateescape", ""))
        write_row(file, ["path", *map(text_cell, run.task.columns)])
        for result in results:
            if isinstance(result, Unreadable):
                complain(result)
                unreadable += 1
            else:
                cells = (text_cell(x) if isinstance(x, str) else round(x, 6) for x in result[1:])
                write_row(file, [path_cell(result[0]), *cells])
    return unreadable


def _image_files(paths: list[Path]) -> list[Path]:
    if not paths:
        raise InputError("Give the files or folders to classify.")
    files: list[Path] = []
    for path in paths:
        files += filter(is_image, files_under(path)) if os.path.isdir(path) else [path]
    if not files:
        raise InputError(f"No {', '.join(SUFFIXES)} file is in {', '.join(map(str, paths))}.")
    return files
