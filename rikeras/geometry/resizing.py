"""Fits an image into a frame, about its centre, so that quarter turns and mirrors commute."""

import numpy as np

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601, as Pillow has it.
ROWS_AT_ONCE = 16  # Only the rows that these read are turned into floats.


def resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """(rows, columns, channels) -> float32 (height, width, channels).

    The whole image shows, with its aspect ratio. Its nearest edge fills the rest of the frame.
    """
    step = max(image.shape[0] / height, image.shape[1] / width)
    for side in (height, width):
        weights = _weights(image.shape[0], side, step)
        blocks = []
        for block in np.split(weights, range(ROWS_AT_ONCE, side, ROWS_AT_ONCE)):
            first, last = np.flatnonzero(block.any(axis=0))[[0, -1]]
            rows = image[first : last + 1].astype(np.float32)
            blocks.append(np.tensordot(block[:, first : last + 1], rows, axes=1))
        image = np.concatenate(blocks).swapaxes(0, 1)
    return image


def _weights(old: int, new: int, step: float) -> np.ndarray:
    """(new, old): a triangle about each new pixel, as wide as it takes to avoid aliasing."""
    edge = (old - 1) / 2
    centres = np.clip((np.arange(new) - (new - 1) / 2) * step, -edge, edge)
    distances = np.abs(centres[:, None] - (np.arange(old) - edge))
    weights = np.maximum(0, 1 - distances / max(1, step))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def smooth_halving(side: int) -> np.ndarray:
    """(half the side, side): blurs by (1, 2, 1), then averages on a centred grid."""
    cells = np.pad(np.eye(side), [(1, 1), (0, 0)], mode="edge")
    cells = (cells[:-2] + 2 * cells[1:-1] + cells[2:]) / 4
    if side % 2:
        cells = np.pad(cells, [(1, 1), (0, 0)], mode="edge")
        cells = (cells[:-1] + cells[1:]) / 2
    return (cells[::2] + cells[1::2]) / 2
