"""Starts the `rikeras` command.

It is outside the package because importing that imports TensorFlow, whose start-up notices can be
turned off only beforehand. They would bury a one-line error.
"""

import contextlib
import os
import sys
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
    with _silence():
        from rikeras.cli.main import main as run

    return run([*command, *sys.argv[1:]])
