"""A group convolution as matrix products in the Fourier domain, where that is quicker."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np
from keras import ops

from rikeras.base.types import Array, Tensor
from rikeras.geometry import spectra
from rikeras.geometry.spectra import Axis
from rikeras.layers.grid import compute_output_side
from rikeras.layers.resampling import gather_cells

TILE_SIDES = (8, 12, 16)
# An export for any size plans for this side and tile. A large map spills out of the processor's
# cache, so the estimate must then be under this share of the convolution's.
ANY_SIZE_SIDE, ANY_SIZE_TILE, ANY_SIZE_MAX_COST = 96, 8, 0.8
# A Fourier kernel may hold this many numbers, or this many times the ordinary kernel's.
MAX_KERNEL_SIZE, MAX_KERNEL_GROWTH = 2**24, 7
# Times on a CPU, in units of one multiplication within an ordinary convolution. They are fitted to
# both passes, and a little high, so that a close call goes to the convolution.
PRODUCT_COST = 0.85  # A multiplication within a matrix product.
MOVE_COST = 25  # Writing and reading one number of a map or a kernel.
TILING_MOVES = 4.5  # Cutting and joining tiles multiplies those moves by this.
FIXED_COST = 1e7  # Starting the further operations.


@dataclasses.dataclass(frozen=True)
class Plan:
    """How a map of `sides` is cut into tiles. `blocks` is 2, or 4 with reflections.

    A plan of several tiles suits a map of any other size too.
    `inputs` and `outputs` count channels, with the orientations among them.
    """

    sides: tuple[int, int]
    output_sides: tuple[int, int]
    rows: Axis
    columns: Axis
    blocks: int
    inputs: int
    outputs: int

    @property
    def tiles(self) -> tuple[int, int]:
        height, width = self.output_sides
        return math.ceil(height / self.rows.outputs), math.ceil(width / self.columns.outputs)

    @property
    def is_whole(self) -> bool:
        return self.tiles == (1, 1)

    @property
    def frequencies(self) -> int:
        return self.rows.half_period * self.columns.period

    @property
    def kernel_numbers(self) -> int:
        return self.frequencies * self.inputs * self.outputs

    def estimate_cost(self, batch: int) -> float:
        """Estimates the time for a batch, in multiplications of an ordinary convolution."""
        inputs, outputs = self.inputs, self.outputs
        tiles, waves = math.prod(self.tiles), 2 * self.frequencies
        across = inputs * self.columns.inputs + outputs * self.columns.outputs
        products = waves * (inputs * outputs + 2 * self.blocks * across) + waves * across
        moves = waves * (inputs + outputs) * (1 if tiles == 1 else TILING_MOVES)
        each_tile = PRODUCT_COST * products + MOVE_COST * moves
        return batch * tiles * each_tile + MOVE_COST * self.kernel_numbers + FIXED_COST

    def make_kernel(self, shapes: Array, coefficients: Tensor) -> Tensor:
        """Makes the kernel (frequencies, inputs, outputs) from each shape's coefficients."""
        matrix = spectra.compute_filter_spectra(self.rows, self.columns, self.blocks, shapes)
        kernel = _apply_matrix(
            matrix, coefficients, math.prod(coefficients.shape[1:]) // self.blocks
        )
        return ops.reshape(kernel, (self.frequencies, *coefficients.shape[1:]))

    def convolve(self, images: Tensor, kernel: Tensor) -> Tensor:
        """Convolves images that have their orientations among the channels."""
        rows, columns, blocks = self.rows, self.columns, self.blocks
        frequencies, inputs, outputs = kernel.shape
        down, across = spectra.make_forward_matrices(rows, columns, blocks)
        sides = ops.shape(images)[1:3]
        tiles = images if self.is_whole else self._cut_tiles(images, sides)
        x = _apply_matrix(down, tiles, columns.inputs * inputs)
        x = _apply_matrix(across, x, inputs // blocks)
        x = ops.transpose(ops.reshape(x, (-1, frequencies, 2 * inputs)), (1, 0, 2))
        x = ops.matmul(ops.reshape(x, (frequencies, -1, inputs)), kernel)
        x = ops.transpose(ops.reshape(x, (frequencies, -1, 2 * outputs)), (1, 0, 2))
        across, down = spectra.make_inverse_matrices(rows, columns, blocks)
        x = _apply_matrix(across, x, outputs // blocks)
        x = _apply_matrix(down, x, columns.outputs * outputs)
        if self.is_whole:
            return ops.reshape(x, (-1, *self.output_sides, outputs))
        return self._join_tiles(x, sides, outputs)

    def _count_tiles(
        self, sides: Sequence[int | Tensor]
    ) -> Iterator[tuple[Axis, int | Tensor, int | Tensor]]:
        """Yields each axis, with its number of output cells and its number of tiles."""
        lost = self.sides[0] - self.output_sides[0]
        for axis, side in zip((self.rows, self.columns), sides, strict=True):
            yield axis, side - lost, (side - lost + axis.outputs - 1) // axis.outputs

    def _cut_tiles(self, images: Tensor, sides: Sequence[int | Tensor]) -> Tensor:
        """Cuts images into overlapping tiles, one after another."""
        margins, cells = [], []
        for (axis, _, count), side in zip(self._count_tiles(sides), sides, strict=True):
            before = axis.first - (self.sides[0] - self.output_sides[0]) // 2
            starts = ops.arange(count, dtype="int32")[:, None] * axis.outputs
            cells.append(starts + np.arange(axis.inputs, dtype="int32"))
            margins.append((before, (count - 1) * axis.outputs + axis.inputs - before - side))
        width = sides[1] + sum(margins[1])
        indices = cells[0][:, None, :, None] * width + cells[1][None, :, None, :]
        return gather_cells(ops.pad(images, [(0, 0), *margins, (0, 0)]), indices)

    def _join_tiles(self, tiles: Tensor, sides: Sequence[int | Tensor], channels: int) -> Tensor:
        (_, height, down), (_, width, across) = self._count_tiles(sides)
        rows, columns = self.rows.outputs, self.columns.outputs
        if not (isinstance(height, int) and isinstance(width, int)):
            y, x = ops.arange(height, dtype="int32")[:, None], ops.arange(width, dtype="int32")
            indices = (
                (y // rows * across + x // columns) * rows + y % rows
            ) * columns + x % columns
            return gather_cells(
                ops.reshape(tiles, (-1, down * across, rows * columns, channels)), indices
            )
        if across > 1:
            tiles = ops.reshape(tiles, (-1, across, rows, columns * channels))
            tiles = ops.transpose(tiles, (0, 2, 1, 3))
        images = ops.reshape(tiles, (-1, down * rows, across * columns, channels))
        if tuple(images.shape[1:3]) == (height, width):
            return images
        # `slice` has a gradient several times as quick as indexing has.
        return ops.slice(images, (0, 0, 0, 0), (ops.shape(images)[0], height, width, channels))


def list_plans(
    sides: tuple[int, int], size: int, padding: str, blocks: int, channels: tuple[int, int]
) -> list[Plan]:
    """Lists the plans for an odd `size` and a stride of 1: the whole map, and then tilings."""
    reach = size // 2
    height, width = outputs = [compute_output_side(side, size, 1, padding) for side in sides]
    # A whole map wraps round, so one margin of zeros serves both of its edges.
    whole = [
        Axis(side, side, 0, side + reach) if padding == "same" else Axis(side, output, reach, side)
        for side, output in zip(sides, outputs, strict=True)
    ]

    def make_tile_axis(side: int, longest: int) -> Axis:
        length = math.ceil(side / math.ceil(side / longest))
        return Axis(length + 2 * reach, length, reach, length + 2 * reach)

    tiled = [
        (make_tile_axis(height, longest), make_tile_axis(width, longest))
        for longest in TILE_SIDES
        if longest < max(outputs)
    ]
    return [
        Plan(sides, (height, width), rows, columns, blocks, *channels)
        for rows, columns in (whole, *tiled)
    ]


def choose_quickest_plan(
    candidates: list[Plan], batch: int, size: int, share: float = 1
) -> Plan | None:
    """Chooses the quickest plan, or None if none costs under `share` of a plain convolution."""
    first = candidates[0]
    plain_kernel = size**2 * first.inputs * first.outputs
    plain_cost = plain_kernel * (batch * math.prod(first.output_sides) + MOVE_COST)
    largest = max(MAX_KERNEL_SIZE, MAX_KERNEL_GROWTH * plain_kernel)
    quicker = [
        plan
        for plan in candidates
        if plan.kernel_numbers <= largest and plan.estimate_cost(batch) < share * plain_cost
    ]
    return min(quicker, key=lambda plan: plan.estimate_cost(batch), default=None)


def _apply_matrix(matrix: Array, x: Tensor, run: int) -> Tensor:
    """Applies the matrix along the axis of `x` whose cells are `run` numbers apart."""
    # Rounding error is not zero, and may be denormal in a product, which slows a CPU badly.
    matrix = ops.cast(np.where(np.abs(matrix) < 1e-12, 0, matrix), x.dtype)
    return ops.matmul(matrix, ops.reshape(x, (-1, matrix.shape[1], run)))
