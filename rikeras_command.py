"""Starts the `rikeras` command.

It is outside the package because importing that imports TensorFlow. The help should not wait for
it, and its start-up notices, which would bury a one-line error, can be turned off only beforehand.
"""

import gc
import importlib.util
import os
import signal
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import NoReturn


def _start(spec: ModuleSpec, package: ModuleType) -> None:
    """Runs the package's `__init__`. TensorFlow's first notices ignore its log level."""
    standard_error = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    usual = _leave_on_ctrl_c(standard_error)
    try:
        assert spec.loader
        spec.loader.exec_module(package)
    finally:
        os.dup2(standard_error, 2)
        signal.signal(signal.SIGINT, usual)
        os.close(standard_error)
    gc.freeze()  # Or the exit would spend a second searching the libraries for garbage.


def _leave_on_ctrl_c(standard_error: int) -> Callable[[int, FrameType | None], object] | int | None:
    """A library that is being imported would swallow Ctrl-C, or report it as a failed import."""

    def leave(*_: object) -> NoReturn:
        os.write(standard_error, b"rikeras: interrupted.\n")
        os._exit(130)

    is_ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    return signal.signal(signal.SIGINT, signal.SIG_IGN if is_ignored else leave)


def main(*command: str) -> int:
    usual = _leave_on_ctrl_c(2)
    gc.set_threshold(50_000)  # Importing and tracing make millions of objects that all stay alive.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"  # Batches and export are TensorFlow's.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Left off on some CPUs that it speeds up.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Or it takes the whole card.
    # The CSV is UTF-8 whatever the console is, and a file's name keeps its bytes.
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")  # --max_pixels is the limit.
    spec = importlib.util.find_spec("rikeras")
    assert spec
    package = sys.modules.setdefault("rikeras", importlib.util.module_from_spec(spec))
    from rikeras.cli.main import main as run

    signal.signal(signal.SIGINT, usual)
    return run([*command, *sys.argv[1:]], start=lambda: _start(spec, package))
