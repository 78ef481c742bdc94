"""ImageNet's ResNet-18, fine-tuned on turned images and averaged over the turns."""

from functools import partial
from typing import Any

import rikeras
from rikeras.base.arguments import InputError, Model, Sides, whole_number
from rikeras.base.options import one_line, option
from rikeras.tasks import Task
from rikeras.training.specs.base import INVARIANT_TRAINING, Mirroring, WithBatchNorm


class Pretrained(Mirroring, WithBatchNorm):
    """The pretrained model."""

    pretrained_weights: str | None = option(None, "A copy of the weights.", one_line, is_path=True)
    pretrained_side: int = option(
        96, "Smaller images are enlarged to this side.", partial(whole_number, minimum=0)
    )

    tasks, images_seen = ("classify",), 36_000
    defaults = INVARIANT_TRAINING | {"optimizer": "adam", "learning_rate": 1e-3, "rotations": 4}
    defaults["turned_test_images"] = 300  # Each costs four passes at each angle.

    def check(self, config: Any) -> None:
        if config.scaling == "mean":
            raise InputError("--model=pretrained subtracts ImageNet's means, not --scaling=mean.")

    def build(self, shape: Sides, task: Task) -> Model:
        rikeras.models.common.require_quarter_turns(self.rotations or 4)  # Not after the training.
        return rikeras.build_pretrained_model(
            shape, len(task.names), weights=self.pretrained_weights, min_side=self.pretrained_side
        )

    def for_prediction(self, model: Model) -> Model:
        return rikeras.make_invariant(model, self.rotations or 4, self.reflections)
