"""What is predicted. Each name in the table is a file here, with one `Task`."""

from rikeras.base import members
from rikeras.tasks.base import Task

TASKS: dict[str, type[Task]] = members(
    __name__,
    "classify",
    "multilabel",
    "angle",
    "regress",
    "segment",
)
