"""Pretrained features of each patch of an image, in a map that rotates with it."""

from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from rikeras.base.types import Array, Shape, Tensor
from rikeras.geometry.rotation import rotate_90
from rikeras.layers.base_layer import Configured
from rikeras.layers.resize import ResizeToSquare
from rikeras.models.backbones import dinov2, resnet
from rikeras.models.backbones.common import EPSILON
from rikeras.models.backbones.frozen import split_into_rgb
from rikeras.models.backbones.weights import WeightsLocation, read_weights
from rikeras.models.views import rotate_180

RESNET_BLOCKS, RESNET_STRIDE, DINOV2_DEPTH = 6, 8, 7
MAX_RGB_IMAGES = 2  # Each costs four passes through the backbone.


class PatchBackbone(NamedTuple):
    """A model from scaled images to (batch, cells, cells, features).

    Attributes:
        cell: The distance between cells, as a share of the image's side. The grid is centred.
        blocks: The widths of the runs of features that share one scale.
    """

    model: keras.Model
    cell: float
    blocks: list[int]


@keras.saving.register_keras_serializable(package="rikeras")
class RotationStatistics(Configured, keras.layers.Wrapper):
    """Runs a model on each quarter turn of square images, and rotates its maps back.

    Gives each map's mean over the four, and then its standard deviation, on a grid of the second
    map's size if there are several. A quarter turn of the image only rotates the result.
    """

    def call(self, inputs: Tensor) -> Tensor:
        views = [inputs]
        for _ in range(3):
            views.append(rotate_90(views[-1]))
        maps = keras.tree.flatten(self.layer(ops.concatenate(views), training=False))
        cells = self.compute_output_shape(inputs.shape)[1] or 0
        statistics = [x for each in maps for x in _summarise_rotations(each)]
        return ops.concatenate([_pool_to_grid(each, cells) for each in statistics], axis=3)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        maps = self.layer.outputs
        return (input_shape[0], *maps[:2][-1].shape[1:3], 2 * sum(x.shape[3] for x in maps))


def _summarise_rotations(maps: Tensor) -> tuple[Tensor, Tensor]:
    first, second, third, fourth = ops.split(maps, 4)
    views = [first, rotate_180(rotate_90(second)), rotate_180(third), rotate_90(fourth)]
    mean = sum(views) / 4
    return mean, ops.sqrt(sum(ops.square(view - mean) for view in views) / 4 + EPSILON)


def _pool_to_grid(maps: Tensor, cells: int) -> Tensor:
    """Averages 3×3 cells, so that a shift changes little, and resamples to the grid."""
    if (side := maps.shape[1]) >= cells:
        padded = ops.pad(maps, [(0, 0), (1, 1), (1, 1), (0, 0)], mode="reflect")
        return ops.average_pool(padded, 3, (side - 1) // (cells - 1))
    weights = _make_doubling_matrix(side)
    for _ in range(2):
        other, channels = maps.shape[2:]
        rows = ops.matmul(weights, ops.reshape(maps, (-1, side, other * channels)))
        maps = ops.transpose(ops.reshape(rows, (-1, cells, other, channels)), (0, 2, 1, 3))
    return maps


def _make_doubling_matrix(side: int) -> Array:
    """Makes the (2 side - 1, side) matrix that puts the mean of two cells between them."""
    distances = np.abs(np.arange(2 * side - 1)[:, None] / 2 - np.arange(side))
    return np.maximum(0, 1 - distances).astype(np.float32)


def build_patch_backbone(
    name: str, input_shape: Shape, side: int, weights: WeightsLocation = None
) -> PatchBackbone:
    """Builds a frozen backbone that sees square images at about `side` pixels."""
    arrays = read_weights(name, weights)
    if name == "dinov2":
        cells = max(2, round(side / dinov2.PATCH))
        side, stride = cells * dinov2.PATCH, dinov2.PATCH
        colours = keras.Input((side, side, 3))
        (tokens,) = dinov2.build_tokens(colours, arrays, [DINOV2_DEPTH])
        patches = keras.layers.Cropping1D((1, 0))(tokens)
        maps = [keras.layers.Reshape((cells, cells, dinov2.WIDTH))(patches)]
    else:
        # With such a side, every stride of 2 keeps both edges, so the rotated grids coincide.
        side, stride = 16 * max(2, round((side - 1) / 16)) + 1, RESNET_STRIDE
        colours = keras.Input((side, side, 3))
        maps = resnet.build_frozen_maps(colours, arrays, RESNET_BLOCKS, reflects_edges=True)[2::2]
    layer = RotationStatistics(keras.Model(colours, maps, name=name), name=f"{name}_{side}")
    images = keras.Input(input_shape)
    parts = [*map(layer, split_into_rgb(ResizeToSquare(side)(images), MAX_RGB_IMAGES))]
    model = keras.Model(images, keras.layers.Concatenate()(parts), name="patches")
    model.trainable = False
    blocks = [2 * each.shape[3] for each in maps] * len(parts)
    return PatchBackbone(model, stride / side, blocks)
