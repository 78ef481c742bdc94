"""Where a run is written. An unfinished run is taken up again; no other is ever overwritten."""

import contextlib
import fnmatch
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import filelock

from rikeras.arguments import InputError
from rikeras.training.config import TrainConfig

FORMAT_VERSION = 1
FLAGS, MODEL, METRICS, REPORT = "flags.txt", "model.keras", "metrics.json", "report.html"
CHECKPOINT, LOCK = "checkpoint.npz", ".lock"
PRETRAINING_CHECKPOINT = "checkpoint-rbm{}.npz"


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
    flags = config.as_flagfile()
    with contextlib.ExitStack() as stack:
        for folder in _candidates(config):
            if refusal := _refusal(folder, flags):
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
            (folder / FLAGS).write_text(flags, "utf-8")
        try:
            yield folder
        except Diverged:
            _delete_checkpoints(folder)
            raise
        finally:
            if (folder / METRICS).exists():
                _delete_checkpoints(folder)
            elif not _checkpoints(folder):
                (folder / FLAGS).unlink()  # Nothing to resume, so other flags may use the folder.
    with contextlib.suppress(OSError):
        (folder / LOCK).unlink()


def _checkpoints(folder: Path) -> list[Path]:
    return [*folder.glob(CHECKPOINT), *folder.glob(PRETRAINING_CHECKPOINT.format("[1-9]"))]


def _delete_checkpoints(folder: Path) -> None:
    for path in _checkpoints(folder):
        path.unlink()


def _candidates(config: TrainConfig) -> Iterator[Path]:
    if config.output_dir is not None:
        yield Path(config.output_dir)
        return
    # An unfinished run comes before a free number, even a lower one.
    yield from sorted(path.parent for path in Path("runs").glob(f"{config.model}-*/{FLAGS}"))
    yield from (Path("runs", f"{config.model}-{number}") for number in itertools.count(1))


def _refusal(folder: Path, flags: str) -> str | None:
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    names -= {LOCK, *fnmatch.filter(names, "checkpoint*.partial")}  # What an interrupt leaves.
    if METRICS in names:
        return "holds a finished run"
    if FLAGS not in names:
        return "is not empty" if names else None
    if (folder / FLAGS).read_text("utf-8", errors="replace") != flags:
        return f"holds an unfinished run with other flags, which are in its {FLAGS}"
    return None
