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
from rikeras.base.progress import say
from rikeras.data.maps import write_image
from rikeras.data.reading.images import Reader, Unreadable
from rikeras.data.sources.listing import files_under, is_image, may_be_image
from rikeras.data.sources.loading import for_each_file
from rikeras.data.sources.names import listed, readable
from rikeras.data.sources.spreadsheets import ENCODING, path_cell, text_cell, write_row
from rikeras.evaluation.angles import predictions
from rikeras.inference.config import PredictConfig, RunConfig
from rikeras.inference.mapping import maps
from rikeras.runs.devices import noticing_full_memory
from rikeras.runs.folder import require_writable
from rikeras.runs.saved_run import SavedRun
from rikeras.tasks.segment import map_columns

BATCH_SIZE, PATHS = 32, ("path", "mask")
OTHER_SCALE = 4  # An image this many times larger or smaller than any in training is remarked on.


class Prediction(NamedTuple):
    path: str
    label: str
    probability: float


def predict(config: RunConfig, paths: Iterable[str | os.PathLike[str]]) -> Iterator[Any]:
    """For each file in order, its row or `Unreadable`. Folders are searched, to any depth.

    A classifier's row is a `Prediction`. Another task's is a tuple of the path and its columns.
    """
    return _results(SavedRun(config), config, paths)


def _results(run: SavedRun, config: Any, paths: Iterable[Any]) -> Iterator[Any]:
    files, model, reader = _image_files([*map(Path, paths)]), run.model, Reader.of(run.config)
    folder, window = (getattr(config, name, None) for name in ("output_dir", "window"))
    if window and not run.task.has_classes:
        raise InputError("--window is for a classifier; masks need only --output_dir.")
    if folder and not (window or run.task.is_dense or run.task.redraws):
        if not run.task.has_classes:
            raise InputError("--output_dir is for masks, maps and angles; give --output for a CSV.")
        raise InputError("With this run, --output_dir needs --window, the side of each square.")
    if folder:
        require_writable("--output_dir", Path(folder))
    if window or run.task.is_dense:
        if not folder:
            say("No map is saved without --output_dir; these are only the classes' shares.")
        return maps(run, files, folder, window)
    row = Prediction._make if tuple(run.task.columns) == Prediction._fields[1:] else tuple

    sides: dict[Path, tuple[int, ...]] = {}

    def read(path: Path) -> np.ndarray:
        image = reader.read(path)
        converted, sides[path] = run.format.convert(image, path), image.shape[:2]
        return converted

    def results() -> Iterator[Any]:
        images = for_each_file(read, files, "Predicting")
        pairs = zip(files, images, strict=True)
        while batch := list(itertools.islice(pairs, BATCH_SIZE)):
            good = [image for _, image in batch if not isinstance(image, Unreadable)]
            outputs = iter(predictions(model.predict_on_batch, np.stack(good)) if good else ())
            for path, image in batch:
                if isinstance(image, Unreadable):
                    yield image
                elif np.isfinite(output := next(outputs)).all():
                    if folder:
                        write_image(Path(folder), path, run.task.redrawn(reader.read(path), output))
                    yield row((str(path), *run.task.cells(output)))
                else:
                    yield Unreadable(path, "has pixels far outside the training images' range")
        _remark_on_scale(run, {path: sides[path] for path in files if path in sides})

    return results()


def _remark_on_scale(run: SavedRun, sides: dict[Path, tuple[int, ...]]) -> None:
    # Earlier releases recorded only the model's size.
    least, most = run.metrics.get("longer_sides") or [max(run.format.shape[:2])] * 2
    unlike = [
        f"{readable(path)} ({height}×{width})"
        for path, (height, width) in sides.items()
        if not least / OTHER_SCALE < max(height, width) < most * OTHER_SCALE
    ]
    if unlike:
        trained = f"{least} to {most}" if least < most else most
        say(
            f"Warning: {listed(unlike, 3)} had to be resized a long way, as the model knows images "
            f"{trained} pixels long. Unless they show the same things at another resolution, the "
            "answers mean little; for a large scene, give --window and --output_dir."
        )


@noticing_full_memory()
def predict_to_csv(
    config: PredictConfig, paths: Iterable[str], complain: Callable[[Unreadable], None]
) -> int:
    """Writes to `config.output` or standard output. Returns the number of unreadable files."""
    if config.output and os.path.lexists(config.output):
        raise InputError(f"--output={config.output} exists; give the name of a new file.")
    results, unreadable = _results(run := SavedRun(config), config, paths), 0
    columns = map_columns(run.task.names) if config.window else run.task.columns
    with contextlib.ExitStack() as stack:
        file = sys.stdout
        if config.output:
            draft = stack.enter_context(written_whole(Path(config.output)))
            file = stack.enter_context(draft.open("w", -1, ENCODING, "surrogateescape", ""))
        write_row(file, ["path", *map(text_cell, columns)])
        for result in results:
            if isinstance(result, Unreadable):
                complain(result)
                unreadable += 1
            else:
                cells = (
                    run.task.rounded(x)
                    if not isinstance(x, str)
                    else path_cell(x)
                    if name in PATHS and x
                    else text_cell(x)
                    for name, x in zip(["path", *columns], result, strict=True)
                )
                write_row(file, [*cells])
    return unreadable


def _image_files(paths: list[Path]) -> list[Path]:
    if not paths:
        raise InputError("Give the files or folders to classify.")
    files: list[Path] = []
    others: list[Path] = []
    for path in paths:
        within = [*files_under(path)] if os.path.isdir(path) else None
        files += [path] if within is None else filter(is_image, within)
        others += (each for each in within or () if not is_image(each) and may_be_image(each))
    passed_over = f"Left out, as their types cannot be read: {readable(listed(others))}."
    if not files:
        cause = f" {passed_over}" if others else ""
        raise InputError(f"No image file is in {listed(paths)}.{cause}")
    if others:
        say(passed_over)
    return files
