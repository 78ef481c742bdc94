"""What an anomaly detector knows beside its weights."""

import dataclasses
from collections.abc import Mapping
from typing import Self

from rikeras.base.types import Json
from rikeras.config.options import Flags
from rikeras.config.task import DEFAULT_FALSE_ALARMS, TaskConfig
from rikeras.models.nearest_patch import FLOOR
from rikeras.tasks.parts.state import TaskState

GOOD, BAD = 0, 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class AnomalyState(TaskState):
    """The threshold of an anomaly detector, and the grid of its heat maps.

    Attributes:
        false_alarms: The share of good images that the user accepts as false alarms.
        threshold: An image with a higher score is anomalous.
        promised_false_alarms: The share that the threshold keeps to. It is None if no image could
            be held out.
        held_out_groups: The independent good images on which the threshold was set.
        cell: The distance between a heat map's cells, as a share of the frame's side.
    """

    names: list[str] = dataclasses.field(default_factory=lambda: ["good", "anomalous"])
    false_alarms: float = DEFAULT_FALSE_ALARMS
    threshold: float = FLOOR
    promised_false_alarms: float | None = None
    held_out_groups: int = 0
    cell: float = 1.0

    @classmethod
    def from_record(cls, record: Mapping[str, Json], config: TaskConfig) -> Self:
        return cls(false_alarms=config.false_alarms or DEFAULT_FALSE_ALARMS, **record)

    def as_record(self) -> dict[str, Json]:
        names = ("threshold", "promised_false_alarms", "held_out_groups", "cell")
        return {name: getattr(self, name) for name in names}

    def as_flags(self) -> Flags:
        return {"false_alarms": self.false_alarms}
