"""What is predicted. Each name in the table is a file here, whose `TASK` is a `Task`."""

from importlib import import_module

from rikeras.tasks.base import Task

_NAMES = [
    "classify",
]
TASKS: dict[str, type[Task]] = {name: import_module(f"{__name__}.{name}").TASK for name in _NAMES}
