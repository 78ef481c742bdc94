"""A network that is invariant by construction."""

import math
from collections.abc import Sequence
from typing import Any

import keras

from rikeras import layers
from rikeras.base.arguments import number, one_of, whole_number
from rikeras.layers.residual import oriented_batch_norm
from rikeras.models.common import classifier, image_input, require_quarter_turns
from rikeras.optimizers import FilterMuon

# Orientations × filters in the last stage. The cost follows this, not the number of orientations.
WIDTHS = {"tiny": 64, "small": 128, "medium": 192, "large": 256, "xlarge": 512}
MIN_FILTERS = 4
LAST_SIDE = 8
USUAL_SIDE = 64  # For a model of any size.
CENTRED_WINDOW = 0.22
LEARNING_RATE, WEIGHT_DECAY, LABEL_SMOOTHING = 5e-3, 0.1, 0.05


def build_invariant_model(
    input_shape: Sequence[int | None],
    num_classes: int,
    rotations: int = 8,
    reflections: bool = False,
    *,
    width: str = "small",
    stages: int | None = None,
    kernel_size: int = 3,
    centred: bool = False,
    dropout: float = 0.1,
) -> keras.Model:
    """A compiled residual network whose probabilities no quarter turn changes, at any size.

    The other arguments are those of `build_invariant_trunk`.
    """
    options: Any = {"width": width, "stages": stages, "kernel_size": kernel_size}
    options |= {"centred": centred, "dropout": dropout}
    trunk = build_invariant_trunk(input_shape, rotations, reflections, **options)
    optimizer = FilterMuon(LEARNING_RATE, weight_decay=WEIGHT_DECAY, adam_weight_decay=WEIGHT_DECAY)
    return classifier(trunk, num_classes, optimizer, LABEL_SMOOTHING)


def build_invariant_trunk(
    input_shape: Sequence[int | None],
    rotations: int = 8,
    reflections: bool = False,
    *,
    width: str = "small",
    stages: int | None = None,
    kernel_size: int = 3,
    centred: bool = False,
    dropout: float = 0.1,
) -> keras.Model:
    """Features (N, D) that no quarter turn changes, for a head of one's own. Not compiled.

    Args:
        input_shape: (height, width, channels). Height and width may be None; a model built for
            an oblong shape takes any size.
        rotations: A multiple of 4. More follow the angles between quarter turns more closely.
        reflections: Makes it invariant to mirroring too.
        width: "tiny", "small", "medium", "large" or "xlarge".
        stages: Each halves the map and adds a residual block. By default, there are enough to
            bring the longer side to 8 or less.
        kernel_size: The side of the residual blocks' filters.
        centred: Discounts the corners, which suits objects in the middle of the image.
        dropout: The rate at which the features are dropped in training.
    """
    images = image_input(input_shape, turnable=True)
    require_quarter_turns(rotations)
    if stages is None:
        side = max((side for side in input_shape[:2] if side), default=USUAL_SIDE)
        stages = max(2, math.ceil(math.log2(side / LAST_SIDE)))
    last_filters = WIDTHS[one_of("width", width, WIDTHS)] / (rotations * (1 + reflections))
    filters = [
        max(MIN_FILTERS, round(last_filters / 2**later_stages))
        for later_stages in reversed(range(whole_number("stages", stages)))
    ]

    x = layers.RotatedConv2D(
        filters[0], 5, rotations, method="steerable", reflections=reflections, use_bias=False
    )(images)
    # ReLU comes first so that fine texture survives the average; batch norm is cheaper after it.
    x = oriented_batch_norm()(layers.Downsample2D("average")(keras.layers.ReLU()(x)))
    for stage, count in enumerate(filters):
        if stage:
            x = layers.Downsample2D("smooth")(x)
        x = layers.ResidualBlock(count, kernel_size, reflections=reflections, centred=centred)(x)
    x = layers.SpatialMean(window=CENTRED_WINDOW if centred else None)(x)
    # Relates the orientations of whole-image features before the mean forgets them.
    x = layers.GroupConv2D(4 * filters[-1], 1, reflections=reflections, use_bias=False)(x)
    x = keras.layers.ReLU()(oriented_batch_norm()(x))
    x = keras.layers.GlobalAveragePooling3D()(x)
    x = keras.layers.Dropout(number("dropout", dropout, high=0.9))(x)
    return keras.Model(images, x, name="invariant")
