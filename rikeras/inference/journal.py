"""Records each finished prediction, so that a command which is run again can skip it."""

import contextlib
import hashlib
import json
import logging
import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rikeras.base.files import find_cache_folder
from rikeras.data.sources.remote import RemoteImage
from rikeras.inference.tables import FramePrediction
from rikeras.io import urls
from rikeras.io.band_files import list_band_files
from rikeras.io.composites import list_source_files
from rikeras.io.inputs import ImageInput
from rikeras.io.rasters import stamp_with_sidecars
from rikeras.io.vrt import is_vrt
from rikeras.tasks.parts.results import Summand

logger = logging.getLogger(__name__)


class Stamp(NamedTuple):
    """`key` changes when an image does, and is empty if that cannot be told. `size` is in bytes."""

    key: bytes
    size: int


def stamp_image(image: ImageInput | RemoteImage) -> Stamp:
    version: object = None
    size = 0
    if isinstance(image, RemoteImage):
        version, size = image.version, image.size
    elif image.path:
        files = [each.path for each in list_band_files(image.name)] or [image.name]
        files += list_source_files(image.name) if is_vrt(image.name) else ()
        with contextlib.suppress(OSError):  # Reading it will say what is wrong.
            version, size = [*map(stamp_with_sidecars, files)], sum(map(os.path.getsize, files))
    text = ascii([image.path, str(image.subfolder), version])
    return Stamp(hashlib.sha256(text.encode()).digest()[:16] if version else b"", size)


class Journal:
    """An SQLite file in the cache, for one `command`. Without it, nothing is skipped."""

    def __init__(self, command: object) -> None:
        name = hashlib.sha256(ascii(command).encode()).hexdigest()[:32]
        self._path = find_cache_folder() / "predictions" / f"{name}.sqlite"
        self._database: sqlite3.Connection | None = None
        try:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._database = sqlite3.connect(self._path, isolation_level=None)
            self._database.executescript(
                "PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE; "
                "CREATE TABLE IF NOT EXISTS predictions (key BLOB PRIMARY KEY, predictions TEXT)"
            )
        except (OSError, sqlite3.Error) as error:
            logger.warning(f"This command cannot be resumed, as {self._path} fails: {error}.")
            self.close(deletes=True)

    def find(self, stamp: Stamp) -> list[FramePrediction]:
        """Returns the prediction for each frame of an image, or none."""
        if not (self._database and stamp.key):
            return []
        try:
            query = "SELECT predictions FROM predictions WHERE key = ?"
            row = self._database.execute(query, [stamp.key]).fetchone()
            predictions = [FramePrediction(*each) for each in json.loads(row[0])] if row else []
        except (sqlite3.Error, ValueError, TypeError):
            return []
        return [x._replace(summands=[Summand(*each) for each in x.summands]) for x in predictions]

    def is_finished(self, stamp: Stamp) -> bool:
        """Whether an image has predictions, and the files written for it are still there."""
        predictions = self.find(stamp)
        files = {path for prediction in predictions for path in prediction.files}
        return bool(predictions) and all(
            urls.exists(x) if urls.is_url(x) else os.path.isfile(x) for x in files
        )

    def add(self, stamp: Stamp, predictions: Sequence[FramePrediction]) -> None:
        if self._database and stamp.key:
            with contextlib.suppress(sqlite3.Error):  # The image would only be predicted again.
                row = stamp.key, json.dumps(predictions)
                self._database.execute("REPLACE INTO predictions VALUES (?, ?)", row)

    def close(self, deletes: bool) -> None:
        if self._database:
            self._database.close()
            self._database = None
        for path in (self._path, Path(f"{self._path}-journal")) if deletes else ():
            with contextlib.suppress(OSError):
                path.unlink()
