"""Starts the `rikeras` command.

It is outside the package because importing that imports TensorFlow. The help should not wait for
it, and its start-up notices, which would bury a one-line error, can be turned off only beforehand.
"""

import importlib.util
import logging
import os
import sys
import warnings
from typing import Any


def _start(package: Any) -> None:
    """Runs the package's `__init__`. TensorFlow's first notices ignore its log level."""
    standard_error = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        package.__spec__.loader.exec_module(package)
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
    spec: Any = importlib.util.find_spec("rikeras")
    package = sys.modules.setdefault("rikeras", importlib.util.module_from_spec(spec))
    from rikeras.cli.main import main as run

    return run([*command, *sys.argv[1:]], start=lambda: _start(package))
