"""Convolves volumes on a CPU as stacks of images.

On some processors, oneDNN finds the gradient of a 3-D kernel hundreds of times too slowly.
"""

from keras import ops

from rikeras.base.types import Tensor
from rikeras.layers import winograd
from rikeras.layers.grid import fit_to_windows


def convolve_pagewise(
    volumes: Tensor, kernel: Tensor, stride: int, padding: str, dilation: int = 1
) -> Tensor:
    """As `convolve_centred`. The pages that a window spans are joined as one image's channels."""
    if stride == dilation == 1 and padding == "same" and winograd.suits_volumes(volumes, kernel):
        return winograd.convolve_volumes(volumes, kernel)
    size, inputs, outputs = kernel.shape[2:]
    reach = (size - 1) * dilation
    volumes = fit_to_windows(volumes, reach + 1, stride, padding)
    batch, depth, height, width, _ = ops.shape(volumes)
    starts = range(0, reach + 1, dilation)
    pages = ops.concatenate([volumes[:, x : depth - reach + x : stride] for x in starts], axis=4)
    images = ops.conv(
        ops.reshape(pages, (-1, height, width, size * inputs)),
        ops.reshape(ops.transpose(kernel, (1, 2, 0, 3, 4)), (size, size, -1, outputs)),
        stride,
        data_format="channels_last",
        dilation_rate=dilation,
    )
    return ops.reshape(images, (batch, ops.shape(pages)[1], *ops.shape(images)[1:]))
