"""Tells a layer that it is being exported, so that it can fold its weights into constants."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import NamedTuple

import keras
from keras import ops

from rikeras.base.arguments import Tensor

MANY_IMAGES = 16  # From here on, a batch is large enough for the Fourier path.


class Export(NamedTuple):
    """What only the back end can do, and whether the graph may take Fourier paths."""

    outside_graph: Callable[[], AbstractContextManager[None]]  # Within it, weights have values.
    add_bias: Callable[[Tensor, Tensor], Tensor]  # Fuses with a convolution and a ReLU.
    fourier: bool

    def by_batch_size(self, compute: Callable[[bool], Tensor], maps: Tensor, gains: bool) -> Tensor:
        """`compute(fourier)`. Where that path `gains`, the graph takes it for a large batch."""
        if not (self.fourier and gains):
            return compute(False)
        is_many = ops.shape(maps)[0] >= MANY_IMAGES
        return ops.cond(is_many, lambda: compute(True), lambda: compute(False))


EXPORT: ContextVar[Export | None] = ContextVar("export", default=None)


def export_of(layer: keras.Layer) -> Export | None:
    """The export in progress; but None for a user's subclass, which may compute something else."""
    return EXPORT.get() if type(layer).__module__.startswith("rikeras.") else None
