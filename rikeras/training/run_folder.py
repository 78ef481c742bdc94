"""Where a run is written. An earlier run is never overwritten."""

import itertools
import os
from pathlib import Path

from rikeras.arguments import InputError
from rikeras.training.config import TrainConfig

FORMAT_VERSION = 1
FLAGS, MODEL, METRICS, REPORT = "flags.txt", "model.keras", "metrics.json", "report.html"


def require_writable(flag: str, folder: Path) -> None:
    """Finds out now, not after training, and creates nothing."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"{flag}={folder} cannot be used: {existing} is not a folder.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"{flag}={folder} cannot be used: {existing} is not writable.")


def claim_run_folder(config: TrainConfig) -> Path:
    """Creates the run's folder with its flags.txt, which no second run can then take."""
    if config.output_dir is None:
        numbered = (Path("runs", f"{config.model}-{n}") for n in itertools.count(1))
        return next(folder for folder in numbered if _claim(folder, config))
    folder = Path(config.output_dir)
    if not _claim(folder, config):
        raise InputError(f"{folder} is not empty; give another --output_dir to keep what is there.")
    return folder


def _claim(folder: Path, config: TrainConfig) -> bool:
    require_writable("--output_dir", folder)
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        return False
    try:
        with (folder / FLAGS).open("x", encoding="utf-8") as file:
            file.write(config.as_flagfile())
    except FileExistsError:
        return False
    return True
