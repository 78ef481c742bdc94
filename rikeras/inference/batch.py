"""Predicts all the files of a command in order: here or on workers, less those that are done."""

import dataclasses
import itertools
import logging
import os
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

from rikeras.base.pool import Pool, map_with_keys
from rikeras.base.progress import track_progress
from rikeras.base.types import Array
from rikeras.config.commands import InferenceConfig, PredictConfig
from rikeras.data.sources.inputs import split_frames
from rikeras.data.sources.remote import RemoteImage
from rikeras.evaluation.ood_checks import OODChecks
from rikeras.inference import chunks
from rikeras.inference.chunks import ChunkResult, Job, Outcome, Predictions, Source
from rikeras.inference.journal import Journal, Stamp, stamp_image
from rikeras.inference.outputs import publish_files
from rikeras.inference.predictor import Predictor
from rikeras.inference.tables import FramePrediction
from rikeras.io.images import Unreadable
from rikeras.io.inputs import FileInput
from rikeras.io.series import count_frames
from rikeras.io.urls import is_url
from rikeras.tasks.parts.image_inference import BATCH_SIZE
from rikeras.tasks.parts.inference import LoadedModel, PredictOptions

# A chunk is what one worker is given at a time. Each gets several, so that all finish together.
MAX_CHUNK_FILES, MAX_MAPS_A_CHUNK, MAX_CHUNK_BYTES, CHUNKS_A_WORKER = 128, 8, 2**25, 4
MAX_WARNINGS = 20

logger = logging.getLogger(__name__)


class BatchPrediction:
    """Refuses a bad request at once. `run` then yields each file's predictions."""

    def __init__(
        self, predictor: Predictor, config: PredictConfig, sources: Sequence[Source]
    ) -> None:
        self._predictor, self._config, self._sources = predictor, config, sources
        folder = tempfile.gettempdir() if is_url(config.output_dir) else config.output_dir
        self.options = PredictOptions(
            Path(folder) if folder else None,
            config.window,
            keeps_mask=False,
            polygons=config.polygons,
            probabilities=config.probabilities,
        )
        is_shared = config.workers or config.scheduler
        self._pool = Pool(config.workers, config.scheduler) if is_shared else None
        predictor.stream([], self.options)
        reading = {name: getattr(config, name) for name in InferenceConfig.list_flags()}
        located = InferenceConfig(**reading).replace(run=_locate(config.run or ""))
        self._job = Job(located, predictor.run.version, self.options, config.details, len(sources))
        self._is_tiled = predictor.run.task.inference.is_tiled or bool(config.window)
        self._checks = OODChecks(predictor.run.ood_detector, predictor.class_names)
        self._warnings: set[str] = set()

    @cached_property
    def has_frames(self) -> bool:
        """Whether any local file is a time series."""
        return any(count_frames(x.name) for x in self._sources if isinstance(x, FileInput))

    def run(self) -> Generator[Predictions, None, None]:
        config, sources = self._config, self._sources
        stamps = [*map(stamp_image, track_progress(sources, "Listing", len(sources), "files"))]
        command = self._job._replace(image_count=0), config.output_dir, os.getcwd()
        journal, is_over = Journal(command), False
        try:
            is_finished = [*map(journal.is_finished, stamps)]
            if count := sum(is_finished):
                logger.info(f"{count:,} of the {len(sources):,} images are done already.")
            fresh = self._predict([n for n, x in enumerate(is_finished) if not x], stamps)
            for stamp, is_old in zip(stamps, is_finished, strict=True):
                predictions = self._check(journal.find(stamp)) if is_old else next(fresh)
                usable = [each for each in predictions if isinstance(each, FramePrediction)]
                if not is_old and len(usable) == len(predictions):
                    journal.add(stamp, usable)
                yield predictions
            next(fresh, None)  # A task may end with a warning.
            self._checks.warn()
            is_over = True
        finally:
            journal.close(deletes=is_over and not config.output_dir)
            if self._pool:
                self._pool.close()

    def _predict(self, numbers: list[int], stamps: Sequence[Stamp]) -> Iterator[Predictions]:
        sources, pool = self._sources, self._pool
        local = [x for x in (sources[n] for n in numbers) if not isinstance(x, RemoteImage)]
        if not numbers:
            return
        # A resumed command goes by chunks, which leave the warning of novelty to the whole job.
        if len(local) == len(sources) and not (pool or is_url(self._config.output_dir)):
            frames = [split_frames(x) if self.has_frames else [x] for x in local]
            yield from chunks.predict_images(self._predictor, frames, self._job)
            return
        workers = pool.size if pool else 1

        def stays_here(number: int) -> bool:
            """A large raster is read and written here, and only its tiles go to the workers."""
            is_large = len(numbers) < workers or stamps[number].size > MAX_CHUNK_BYTES
            return not (pool and sources[number].path) or (self._is_tiled and is_large)

        length = min(MAX_CHUNK_FILES, max(1, len(numbers) // (CHUNKS_A_WORKER * workers)))
        length = length // BATCH_SIZE * BATCH_SIZE or length
        if self._is_tiled or self._config.output_dir:
            length = min(length, MAX_MAPS_A_CHUNK)
        parts = (
            (self._predict_here if is_here else self._predict_on_workers)(
                [sources[n] for n in chunk] for chunk in _cut_chunks(own, stamps, length)
            )
            for is_here, own in itertools.groupby(numbers, stays_here)
        )
        predictions = itertools.chain.from_iterable(parts)
        yield from track_progress(predictions, "Predicting", len(numbers), "files")

    def _predict_here(self, parts: Iterable[list[Source]]) -> Iterator[Predictions]:
        if self._pool:
            self._predictor.loaded.map_on_workers = partial(_map_tiles, self._pool, self._job)
        try:
            for part in parts:
                with tempfile.TemporaryDirectory() as scratch:
                    result = chunks.predict_chunk(self._predictor, part, self._job, Path(scratch))
                    yield from self._publish(part, result)
        finally:
            self._predictor.loaded.map_on_workers = None

    def _predict_on_workers(self, parts: Iterable[list[Source]]) -> Iterator[Predictions]:
        pairs = ((part, [*map(_locate_source, part)]) for part in parts)
        for part, result in map_with_keys(self._map_chunks, pairs):
            yield from self._publish(part, result)

    def _map_chunks(self, parts: Iterable[list[Source]]) -> Iterator[ChunkResult]:
        assert self._pool
        return self._pool.map(
            partial(chunks.predict_on_worker, self._job), parts, self._find_culprit
        )

    def _find_culprit(self, part: list[Source]) -> ChunkResult:
        """Halves a chunk that kills its workers, until only the file that does so is lost."""
        if len(part) == 1:
            error = Unreadable(part[0].name, "stopped every worker that tried it")
            return ChunkResult([Outcome([error], {})], [])
        halves = part[: len(part) // 2], part[len(part) // 2 :]
        first, second = (next(self._map_chunks([half])) for half in halves)
        return ChunkResult(first.outcomes + second.outcomes, first.warnings + second.warnings)

    def _publish(self, part: list[Source], result: ChunkResult) -> Iterator[Predictions]:
        for warning in result.warnings:
            if warning not in self._warnings and len(self._warnings) < MAX_WARNINGS:
                self._warnings.add(warning)
                logger.warning(warning)
        for source, (predictions, files) in zip(part, result.outcomes, strict=True):
            moves = publish_files(files, source, self._config.output_dir or "") if files else {}
            yield self._check(
                [
                    x.move(source.path, moves)
                    if isinstance(x, FramePrediction)
                    else Unreadable(source.path or source.name, x.reason)
                    for x in predictions
                ]
            )

    def _check(self, predictions: Predictions) -> Predictions:
        for each in predictions:
            if isinstance(each, FramePrediction) and each.novelty is not None:
                self._checks.add(each.path or "an image", each.novelty, each.unfamiliar is True)
        return predictions


def _cut_chunks(
    numbers: Iterable[int], stamps: Sequence[Stamp], length: int
) -> Iterator[list[int]]:
    chunk, size = [], 0
    for number in numbers:
        chunk.append(number)
        size += stamps[number].size
        if len(chunk) == length or size > MAX_CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _map_tiles(
    pool: Pool, job: Job, function: Callable[[LoadedModel, Array], Array], tiles: Iterable[Array]
) -> Iterator[Array]:
    return pool.map(partial(chunks.run_on_worker, job, function), tiles)


def _locate(path: str) -> str:
    """A worker has a working folder of its own."""
    return path if is_url(path) else os.path.abspath(path)


def _locate_source(source: Source) -> Source:
    if isinstance(source, FileInput):
        return dataclasses.replace(source, name=source.name.absolute())
    return source
