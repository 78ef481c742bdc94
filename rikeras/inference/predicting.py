"""A class for each image file."""

import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from rikeras.base.arguments import InputError
from rikeras.base.files import written_whole
from rikeras.data.reading.images import SUFFIXES, Unreadable
from rikeras.data.sources.listing import files_under, is_image
from rikeras.data.sources.loading import for_each_file
from rikeras.data.sources.spreadsheets import ENCODING, path_cell, text_cell, write_row
from rikeras.inference.config import PredictConfig, RunConfig
from rikeras.runs.saved_run import SavedRun

BATCH_SIZE = 32


class Prediction(NamedTuple):
    path: str
    label: str
    probability: float


def predict(
    config: RunConfig, paths: Iterable[str | os.PathLike[str]]
) -> Iterator[Prediction | Unreadable]:
    """One result for each file, in order. Folders are searched for images, to any depth."""
    run, files = SavedRun(config), _image_files([*map(Path, paths)])
    model, reader = run.model, run.config.reader

    def results() -> Iterator[Prediction | Unreadable]:
        images = for_each_file(lambda path: run.format.read(path, reader), files, "Predicting")
        pairs = zip(files, images, strict=True)
        while batch := list(itertools.islice(pairs, BATCH_SIZE)):
            good = [image for _, image in batch if not isinstance(image, Unreadable)]
            answers = iter(model.predict_on_batch(np.stack(good)) if good else ())
            for path, image in batch:
                if isinstance(image, Unreadable):
                    yield image
                elif np.isfinite(row := next(answers)).all():
                    yield Prediction(str(path), run.class_names[row.argmax()], float(row.max()))
                else:
                    yield Unreadable(path, "has pixels far outside the training images' range")

    return results()


def predict_to_csv(
    config: PredictConfig, paths: Iterable[str], complain: Callable[[Unreadable], None]
) -> int:
    """Writes to `config.output` or standard output. Returns the number of unreadable files."""
    if config.output and os.path.lexists(config.output):
        raise InputError(f"--output={config.output} exists; give the name of a new file.")
    results, unreadable = predict(config, paths), 0

    def predictions() -> Iterator[Prediction]:
        nonlocal unreadable
        for result in results:
            if isinstance(result, Prediction):
                yield result
            else:
                complain(result)
                unreadable += 1

    if config.output:
        with (
            written_whole(Path(config.output)) as draft,
            draft.open("w", encoding=ENCODING, errors="surrogateescape", newline="") as file,
        ):
            write_csv(predictions(), file)
    else:
        write_csv(predictions(), sys.stdout)
    return unreadable


def write_csv(predictions: Iterable[Prediction], file: TextIO) -> None:
    write_row(file, Prediction._fields)
    for path, label, probability in predictions:
        write_row(file, [path_cell(path), text_cell(label), round(probability, 6)])


def _image_files(paths: list[Path]) -> list[Path]:
    if not paths:
        raise InputError("Give the files or folders to classify.")
    files: list[Path] = []
    for path in paths:
        files += filter(is_image, files_under(path)) if os.path.isdir(path) else [path]
    if not files:
        raise InputError(f"No {', '.join(SUFFIXES)} file is in {', '.join(map(str, paths))}.")
    return files
