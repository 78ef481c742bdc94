"""Where a run is written. An unfinished run is taken up again; no other is ever overwritten."""

import contextlib
import dataclasses
import fnmatch
import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from rikeras.base.arguments import InputError
from rikeras.base.files import DRAFT_PREFIX, write_text
from rikeras.training.config import TrainConfig

FORMAT_VERSION = 1
FLAGS, MODEL, METRICS, REPORT = "flags.txt", "model.keras", "metrics.json", "report.html"
SPLIT, TENSORBOARD = "split.csv", "tensorboard"
CHECKPOINT, LOCK = "checkpoint.npz", ".lock"
PRETRAINING_CHECKPOINT, CHOICE_CHECKPOINT = "checkpoint-rbm{}.npz", "checkpoint-choice{}.npz"
DRAFTS = (f"{DRAFT_PREFIX}*", "checkpoint*.partial")
# How a run was trained if its flags.txt is older than these flags.
OLDER_RUNS: dict[str, Any] = {
    "image_size": 0,
    "scaling": "range",
    "class_weights": False,
    "keep_best": False,
}


class Diverged(InputError):
    """The same flags would diverge again, so there is nothing to resume."""


def require_writable(flag: str, folder: Path) -> None:
    """Finds out now, not after training, and creates nothing."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"{flag}={folder} cannot be used: {existing} is not a folder.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"{flag}={folder} cannot be used: {existing} is not writable.")


@contextlib.contextmanager
def claim_run_folder(config: TrainConfig) -> Iterator[Path]:
    """The run's folder, with its flags.txt, locked against other runs."""
    with contextlib.ExitStack() as stack:
        for folder in _candidates(config):
            if refusal := _refusal(folder, config):
                continue
            require_writable("--output_dir", folder)
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(folder / LOCK, timeout=0))
                break
            except filelock.Timeout:
                refusal = "is in use by another run"
        else:
            raise InputError(f"{folder} {refusal}; give another --output_dir.")
        if not (folder / FLAGS).exists():
            write_text(folder / FLAGS, config.as_flagfile())
        try:
            yield folder
        except Diverged:
            _delete_checkpoints(folder)
            raise
        except (OSError, KeyboardInterrupt) as error:
            if _checkpoints(folder):
                error.add_note(f"The same command will resume {folder}.")
            raise
        finally:
            if (folder / METRICS).exists():
                _delete_checkpoints(folder)
            elif not _checkpoints(folder):
                (folder / FLAGS).unlink()  # Nothing to resume, so other flags may use the folder.
                shutil.rmtree(folder / TENSORBOARD, ignore_errors=True)
    with contextlib.suppress(OSError):
        (folder / LOCK).unlink()


def saved_config(folder: Path) -> TrainConfig:
    text = (folder / FLAGS).read_text("utf-8-sig", errors="surrogateescape")
    config = TrainConfig.from_flagfile(text)
    return config if "--keep_best=" in text else dataclasses.replace(config, **OLDER_RUNS)


def older_twins(config: TrainConfig) -> list[Path]:
    """Unfinished runs from before `OLDER_RUNS`' flags, which this command may have started."""
    if any(getattr(config, name) != getattr(TrainConfig, name) for name in OLDER_RUNS):
        return []
    return [
        folder
        for folder in _begun(config)
        if not (folder / METRICS).exists() and b"--keep_best=" not in (folder / FLAGS).read_bytes()
    ]


def has_flags(folder: Path, config: TrainConfig) -> bool:
    try:
        saved = saved_config(folder)
    except (ValueError, KeyError):  # Someone else's flags.txt.
        return False
    # Python may have given 1 where a flag gives 1.0.
    return saved == TrainConfig.from_flagfile(config.as_flagfile())


def _checkpoints(folder: Path) -> list[Path]:
    names = CHECKPOINT, PRETRAINING_CHECKPOINT.format("[1-9]"), CHOICE_CHECKPOINT.format("[1-9]*")
    return [path for name in names for path in folder.glob(name)]


def _delete_checkpoints(folder: Path) -> None:
    for path in _checkpoints(folder):
        path.unlink()


def _begun(config: TrainConfig) -> list[Path]:
    if config.output_dir is not None:
        return [path.parent for path in Path(config.output_dir).glob(FLAGS)]
    return sorted(path.parent for path in Path("runs").glob(f"{config.model}-*/{FLAGS}"))


def _candidates(config: TrainConfig) -> Iterator[Path]:
    if config.output_dir is not None:
        yield Path(config.output_dir)
        return
    yield from _begun(config)  # An unfinished run comes before a free number, even a lower one.
    yield from (Path("runs", f"{config.model}-{number}") for number in itertools.count(1))


def _refusal(folder: Path, config: TrainConfig) -> str | None:
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    names -= {LOCK}.union(*(fnmatch.filter(names, draft) for draft in DRAFTS))  # Left by a kill.
    if METRICS in names:
        return "holds a finished run"
    if FLAGS not in names:
        return "is not empty" if names else None
    if not has_flags(folder, config):
        return f"holds an unfinished run with other flags, which are in its {FLAGS}"
    return None
