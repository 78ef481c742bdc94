"""A detector's targets, head, loss and defaults for training."""

import math
from collections.abc import Mapping

import keras
import numpy as np
from keras import ops

from rikeras.base.types import Array, Tensor
from rikeras.config.options import Flags
from rikeras.data.split import Split
from rikeras.geometry.outlines import RAYS
from rikeras.layers import GroupConv2D
from rikeras.layers.star import FIRST_CLASS, FIRST_RAY, SCORE, StarOutputs
from rikeras.models.common import compile_model
from rikeras.tasks.detect.evaluator import ROTATED_TEST_IMAGES
from rikeras.tasks.detect.objects import Kind
from rikeras.tasks.detect.state import DetectionState
from rikeras.tasks.detect.targets import CENTRE, CENTRE_WEIGHT, CLASS, FIRST_TARGET_RAY, RAY_WEIGHT
from rikeras.tasks.parts.head import Head
from rikeras.tasks.parts.recipe import Recipe
from rikeras.tasks.parts.targets import Targets, tabulate_counts

CELLS_A_BATCH, MIN_BATCH_SIZE, MAX_BATCH_SIZE = 4 * 64**2, 3, 8
STEPS_PER_EPOCH, MIN_EPOCHS = 100, 3
PASSES, MAX_CELLS_SEEN = 300, 55_000_000  # What training sees, by default.
FIRST_LOGIT = -3.0  # Most cells hold no centre.
RAY_LOSS_WEIGHT, CLASS_LOSS_WEIGHT = 2.0, 0.5
MIN_CENTRE_SHARE = 0.005  # Of a batch's cells. The loss of a batch with no object stays in bounds.


class ObjectTargets(Targets):
    """An image's label is its `Objects`."""

    def __init__(self, state: DetectionState) -> None:
        super().__init__(state.names)
        self._state = state

    def format(self, target: Array) -> str:
        return str(len(np.asarray(target).item().classes))

    def describe(self) -> str:
        classes = f"{len(self.names)} classes" if len(self.names) > 1 else "one class"
        return f"{self._state.kind.plural} of {classes}"

    def describe_splits(self, splits: Mapping[str, Split]) -> list[str]:
        counts = [
            np.array(
                [sum(np.sum(x.classes == name) for x in split.labels) for name in self.names], int
            )
            for split in splits.values()
        ]
        return [*super().describe_splits(splits), *tabulate_counts("Objects", self.names, counts)]


@keras.saving.register_keras_serializable(package="rikeras")
class DetectionLoss(keras.losses.Loss):
    """Cross-entropy of the centre map, with the errors of the rays and the classes near centres."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        centres, weights, ray_weights = (
            y_true[..., x] for x in (CENTRE, CENTRE_WEIGHT, RAY_WEIGHT)
        )
        # Less the target's own entropy, so that a perfect map costs nothing.
        gaps = ops.binary_crossentropy(centres, y_pred[..., SCORE]) - ops.binary_crossentropy(
            centres, centres
        )
        loss = ops.mean(weights * gaps) / (ops.mean(weights * centres) + MIN_CENTRE_SHARE)
        rays = ops.mean(
            ops.abs(y_pred[..., FIRST_RAY:FIRST_CLASS] - y_true[..., FIRST_TARGET_RAY:]), axis=3
        )
        classes = ops.sparse_categorical_crossentropy(y_true[..., CLASS], y_pred[..., FIRST_CLASS:])
        errors = RAY_LOSS_WEIGHT * rays + CLASS_LOSS_WEIGHT * classes
        loss += ops.sum(ray_weights * errors) / ops.maximum(ops.sum(ray_weights), 1.0)
        return ops.broadcast_to(loss, ops.shape(y_pred)[:1])


class StarHead(Head):
    def __init__(self, state: DetectionState) -> None:
        self._state, self.stride, self.stages = state, state.plan.stride, state.plan.stages

    def __call__(self, features: Tensor) -> Tensor:
        """Takes the images, and their oriented features."""
        (images, maps), state = features, self._state
        rays = [math.log(math.sqrt(state.plan.area / math.pi) / self.stride)] * (
            RAYS // state.rotations
        )

        def convolve(biases: list[float], name: str) -> Tensor:
            layer = GroupConv2D(
                len(biases),
                1,
                method="bilinear",
                reflections=state.reflections,
                kernel_initializer=keras.initializers.RandomNormal(stddev=0.02),
                dtype="float32",
                name=name,
            )
            outputs = layer(maps)
            layer.bias.assign(biases)
            return outputs

        shapes, classes = (
            convolve([FIRST_LOGIT, *rays], "shapes"),
            convolve([0.0] * len(state.names), "probabilities"),
        )
        return StarOutputs(self.stride, state.reflections, dtype="float32", name="objects")(
            [images, shapes, classes]
        )

    def attach(self, trunk: keras.Model) -> keras.Model:
        return keras.Model(trunk.input, self([trunk.input, trunk.output]), name=trunk.name)

    def compile(
        self, model: keras.Model, optimizer: keras.Optimizer, label_smoothing: float
    ) -> keras.Model:
        return compile_model(model, optimizer, DetectionLoss(), None)


class DetectionRecipe(Recipe):
    def __init__(self, state: DetectionState) -> None:
        self._state, self._plan = state, state.plan

    def describe_training(self) -> list[str]:
        plan = self._plan
        size = f"Objects are about {math.sqrt(plan.area):.0f} pixels across"
        if self._state.kind is Kind.POINT:
            size = f"A point counts as found within {plan.match_distance:.1f} pixels"
        return [
            f"{size}. It predicts at a stride of {plan.stride}, and trains on crops of "
            f"{plan.crop * plan.stride} pixels."
        ]

    def choose_defaults(self, targets: Array) -> Flags:
        batch_size = int(
            np.clip(CELLS_A_BATCH // self._plan.crop**2, MIN_BATCH_SIZE, MAX_BATCH_SIZE)
        )
        steps = min(MAX_CELLS_SEEN, PASSES * self._plan.cells) / (batch_size * self._plan.crop**2)
        return {
            "epochs": max(MIN_EPOCHS, math.ceil(steps / STEPS_PER_EPOCH)),
            "batch_size": batch_size,
            "steps_per_epoch": STEPS_PER_EPOCH,
            "keep_best": False,
            "augment_turns": "quarter" if self._state.kind is Kind.UPRIGHT_BOX else "mixed",
            "augment_mirror": True,
            "augment_shift": 0.0,
            "augment_stretch": 0.25,
            "label_smoothing": 0.0,
            "turned_test_images": ROTATED_TEST_IMAGES,
            "stages": self._plan.stages,
        }
