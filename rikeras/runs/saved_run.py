"""Opens a finished run."""

import dataclasses
import json
import zipfile
from functools import cached_property
from pathlib import Path

import keras

from rikeras.base.arguments import InputError
from rikeras.data.reading.formats import ImageFormat
from rikeras.inference.config import OfRun
from rikeras.runs import folder as run_folder
from rikeras.training.config import TrainConfig


class SavedRun:
    """`trained` is the run's own config, and `config` is that with the user's changes."""

    def __init__(self, changes: OfRun) -> None:
        folder = self.folder = Path(changes.run or "")
        if not (folder / run_folder.METRICS).is_file():
            if (folder / run_folder.FLAGS).is_file():
                raise InputError(f"{folder} is unfinished; repeat its 'rikeras train' command.")
            raise InputError(f"{folder} is not a run folder, such as runs/invariant-1.")
        try:
            metrics = json.loads((folder / run_folder.METRICS).read_text("utf-8"))
            if metrics["format_version"] > run_folder.FORMAT_VERSION:
                raise ValueError("a newer rikeras wrote it")
            self.class_names: list[str] = metrics["class_names"]
            depth = metrics["pixel_type"]
            white = metrics.get("pixel_white", 255 if depth == "uint8" else None)
            self.format = ImageFormat(tuple(metrics["image_shape"]), depth, white)
            self.trained: TrainConfig = run_folder.saved_config(folder)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"The run in {folder} cannot be read: {error}.") from error
        given = dataclasses.asdict(changes).items()
        self.config = dataclasses.replace(
            self.trained, **{k: v for k, v in given if v is not None and hasattr(self.trained, k)}
        )

    @cached_property
    def model(self) -> keras.Model:
        path = self.folder / run_folder.MODEL
        try:
            return keras.saving.load_model(path)
        except (ValueError, KeyError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is missing or damaged.") from error
