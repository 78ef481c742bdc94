"""Starts the `rikeras` command.

It is outside the package because importing that imports TensorFlow, whose start-up notices can be
turned off only beforehand. They would bury a one-line error.
"""

import contextlib
import logging
import os
import sys
import warnings
from collections.abc import Iterator


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """TensorFlow's first notices come from C++, and ignore its log level."""
    standard_error = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)


def main(*command: str) -> int:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"  # Batches and export are TensorFlow's.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Left off on some CPUs that it speeds up.
    # The CSV is UTF-8 whatever the console is, and a file's name keeps its bytes.
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    # A file that matters is named with its reason; the decoders' own remarks add only noise.
    warnings.filterwarnings("ignore", module="PIL")
    for name in ("tifffile", "imagecodecs", "PIL"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with _silence():
        from rikeras.cli.main import main as run

    return run([*command, *sys.argv[1:]])
