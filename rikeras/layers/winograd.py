"""Convolutions of side 3 in fewer multiplications, by Winograd's algorithm (Lavin and Gray, 2016).

Along one axis, four outputs take six products in place of twelve, and five take seven.
"""

import functools
import math

import numpy as np
from keras import ops

from rikeras.base.types import Array, Tensor

TAPS, DEPTH_TILE = 3, 4
# For each length of tile, the points that round the least. Infinity is one more.
POINTS = {
    4: np.array([0, 11 / 16, -11 / 16, 16 / 11, -16 / 11]),
    5: np.array([0.285, -0.285, 0.848, -0.848, 1.767, -1.767]),
}
# With fewer channels, moving the data costs more than the multiplications save.
MIN_VOLUME_CHANNELS, MIN_IMAGE_CHANNELS = 24, 128
# The transforms are dense matrices, whose cost grows with the side.
MAX_DEPTH, MAX_IMAGE_SIDE = 256, 32
MIN_SIDE = min(POINTS)


def suits_volumes(volumes: Tensor, kernel: Tensor) -> bool:
    """Whether `convolve_volumes` applies, and beats an ordinary convolution on a CPU."""
    depth = volumes.shape[1]
    if kernel.shape[0] != TAPS or not isinstance(depth, int):
        return False
    return MIN_SIDE <= depth <= MAX_DEPTH and min(kernel.shape[-2:]) >= MIN_VOLUME_CHANNELS


def convolve_volumes(volumes: Tensor, kernel: Tensor) -> Tensor:
    """Convolves (batch, depth, height, width, channels) with a stride of 1 and "same" padding.

    Only the depth is transformed, so each point is a convolution of images.
    """
    depth, (height, width, inputs) = volumes.shape[1], ops.shape(volumes)[2:]
    forward, backward = _make_transforms(depth, DEPTH_TILE)
    outputs, values = kernel.shape[-1], _evaluate(DEPTH_TILE, TAPS).astype("float32")
    kernels = ops.matmul(values, ops.reshape(kernel, (TAPS, -1)))
    kernels = ops.unstack(ops.reshape(kernels, (-1, *kernel.shape[1:])))
    pages = ops.reshape(volumes, (-1, depth, height * width * inputs))
    products = []
    for matrix, each in zip(forward, kernels, strict=True):
        images = ops.reshape(ops.matmul(matrix, pages), (-1, height, width, inputs))
        images = ops.conv(images, each, padding="same", data_format="channels_last")
        products.append(ops.reshape(images, (-1, len(matrix), height * width * outputs)))
    pages = ops.matmul(backward, ops.concatenate(products, axis=1))
    return ops.reshape(pages, (-1, depth, height, width, outputs))


def suits_images(images: Tensor, kernel: Tensor) -> bool:
    """Whether `convolve_images` applies, and beats an ordinary convolution on a CPU."""
    if tuple(kernel.shape[:2]) != (TAPS, TAPS) or min(kernel.shape[2:]) < MIN_IMAGE_CHANNELS:
        return False
    return all(side and MIN_SIDE <= side <= MAX_IMAGE_SIDE for side in images.shape[1:3])


def transform_kernel(kernel: Array, sides: tuple[int, int]) -> Array:
    """Makes the kernel that `convolve_images` takes, which is four or five times as large."""
    down, across = (_evaluate(_choose_tile(side), TAPS).astype("float32") for side in sides)
    values = np.kron(down, across) @ kernel.reshape(TAPS**2, -1)
    return values.reshape(len(down), 1, len(across), *kernel.shape[2:])


def convolve_images(images: Tensor, kernel: Tensor) -> Tensor:
    """Convolves with a stride of 1 and "same" padding, by a kernel from `transform_kernel`."""
    _, height, width, inputs = images.shape
    (down, up), (across, back) = (_make_transforms(x, _choose_tile(x)) for x in (height, width))
    rows, columns = up.shape[1], back.shape[1]
    # With the batch beside the channels, each step is one product and nothing else is transposed.
    x = ops.reshape(ops.transpose(images, (1, 2, 0, 3)), (height, -1))
    x = ops.matmul(down.reshape(rows, height), x)
    x = ops.matmul(across.reshape(columns, width), ops.reshape(x, (rows, width, -1)))
    x = ops.matmul(ops.reshape(x, (*down.shape[:2], len(across), -1, inputs)), kernel)
    x = ops.matmul(back, ops.reshape(x, (rows, columns, -1)))
    x = ops.matmul(up, ops.reshape(x, (rows, -1)))
    return ops.transpose(ops.reshape(x, (height, width, -1, kernel.shape[-1])), (2, 0, 1, 3))


def _choose_tile(side: int) -> int:
    """Chooses the length of tile that takes the fewest products."""
    return min(POINTS, key=lambda tile: math.ceil(side / tile) * (tile + TAPS - 1))


def _evaluate(tile: int, terms: int) -> Array:
    """Makes the matrix that evaluates a polynomial at each point."""
    return np.vstack([np.vander(POINTS[tile], terms, increasing=True), np.eye(terms)[-1]])


@functools.cache
def _make_transforms(side: int, tile: int) -> tuple[Array, Array]:
    """Makes (points, tiles, side) and (side, points × tiles), which also pad and tile."""
    tiles, span = math.ceil(side / tile), tile + TAPS - 1
    padded = np.eye(tiles * tile + TAPS - 1, side, k=-1)
    windows = np.stack([padded[start : start + span] for start in range(0, side, tile)])
    forward = np.einsum("sp,tsd->ptd", np.linalg.inv(_evaluate(tile, span)).round(12), windows)
    backward = np.einsum("po,ut->uopt", _evaluate(tile, tile), np.eye(tiles))
    return forward.astype("float32"), backward.reshape(tiles * tile, -1)[:side].astype("float32")
