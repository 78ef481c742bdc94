"""Predicts a few files in a scratch folder: on a worker, or on their way from or to a URL."""

import contextlib
import functools
import itertools
import logging
import logging.handlers
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from rikeras.base import __version__
from rikeras.base.arguments import InputError
from rikeras.base.types import Array
from rikeras.config.commands import InferenceConfig
from rikeras.data.sources.inputs import split_frames
from rikeras.data.sources.remote import RemoteImage
from rikeras.evaluation import ood_checks
from rikeras.inference.predictor import Predictor, load_predictor
from rikeras.inference.tables import FramePrediction
from rikeras.io.images import Unreadable
from rikeras.io.inputs import FileInput, ImageInput
from rikeras.io.parallel import for_each_file
from rikeras.tasks.parts.inference import LoadedModel, PredictOptions

Source: TypeAlias = ImageInput | RemoteImage
Predictions: TypeAlias = Sequence[FramePrediction | Unreadable]  # One for each frame of an image.
MAX_LOADED_RUNS = 2

_worker_lock = threading.Lock()  # A worker's threads share one model and one log.


class Job(NamedTuple):
    """What a worker needs to know of a command.

    Attributes:
        run_version: Changes when the run's files do.
        image_count: Of the whole command, on which the model's quickest path depends.
    """

    config: InferenceConfig
    run_version: str
    options: PredictOptions
    details: bool
    image_count: int
    version: str = __version__


class Outcome(NamedTuple):
    """One image's predictions, and the files that were written for it, by their scratch paths."""

    predictions: Predictions
    files: Mapping[str, Path | bytes]


class ChunkResult(NamedTuple):
    outcomes: list[Outcome]
    warnings: list[str]


def predict_images(
    predictor: Predictor, frames: Sequence[Sequence[ImageInput]], job: Job
) -> Iterator[Predictions]:
    """Predicts in this process, straight into the job's folder. `frames` are each image's."""
    predictor.loaded.image_count = job.image_count
    results = predictor.stream([*itertools.chain(*frames)], job.options)
    for own in frames:
        yield [
            x if isinstance(x, Unreadable) else FramePrediction.from_result(x, job.details)
            for x in itertools.islice(results, len(own))
        ]
    for _ in results:  # A task may end with a warning.
        pass


def predict_chunk(
    predictor: Predictor, sources: Sequence[Source], job: Job, scratch: Path
) -> ChunkResult:
    def fetch(number: int) -> Sequence[ImageInput]:
        source, subfolder = sources[number], Path(str(number))
        if isinstance(source, RemoteImage):
            folder = scratch / "in" / subfolder / Path(source.path).parent.name
            return split_frames(FileInput(source.download(folder), subfolder))
        return split_frames(FileInput(source.name, subfolder) if source.path else source)

    fetched = [*for_each_file(fetch, range(len(sources)), "Copying")]
    options = job.options._replace(output_dir=job.options.output_dir and scratch / "out")
    usable = [each for each in fetched if not isinstance(each, Unreadable)]
    with _collect_warnings() as records:
        predictions = iter([*predict_images(predictor, usable, job._replace(options=options))])
    outcomes = []
    for number, each in enumerate(fetched):
        files = {str(path): path for path in sorted(scratch.glob(f"out/{number}/*"))}
        outcomes.append(
            Outcome([each] if isinstance(each, Unreadable) else next(predictions), files)
        )
    # The coordinator judges novelty among all the images.
    return ChunkResult(outcomes, [x.getMessage() for x in records if x.name != ood_checks.__name__])


def predict_on_worker(job: Job, sources: Sequence[Source]) -> ChunkResult:
    """The files go back as bytes, so a worker that dies leaves nothing half done."""
    with _worker_lock, tempfile.TemporaryDirectory() as scratch:
        outcomes, warnings = predict_chunk(_load_once(job), sources, job, Path(scratch))
        read = [{name: Path(name).read_bytes() for name in each.files} for each in outcomes]
    return ChunkResult([*map(Outcome, (each.predictions for each in outcomes), read)], warnings)


def run_on_worker(
    job: Job, function: Callable[[LoadedModel, Array], Array], pixels: Array
) -> Array:
    with _worker_lock:
        return function(_load_once(job).loaded, pixels)


def _load_once(job: Job) -> Predictor:
    if job.version != __version__:
        raise InputError(f"A worker has rikeras {__version__}, and this is {job.version}.")
    return _load_version(job.config, job.run_version)


@functools.lru_cache(MAX_LOADED_RUNS)
def _load_version(config: InferenceConfig, version: str) -> Predictor:
    if os.path.isabs(config.run or "") and not os.path.isdir(config.run or ""):
        raise InputError(f"A worker cannot see {config.run}; use a shared disk, or URLs.")
    return load_predictor(config)


@contextlib.contextmanager
def _collect_warnings() -> Iterator[list[logging.LogRecord]]:
    """Holds back the package's log."""
    logger, handler = logging.getLogger("rikeras"), logging.handlers.BufferingHandler(sys.maxsize)
    handler.setLevel(logging.WARNING)
    usual = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [handler], False
    try:
        yield handler.buffer
    finally:
        logger.handlers, logger.propagate = usual
