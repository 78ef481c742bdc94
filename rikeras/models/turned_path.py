"""RIF's second path through the baseline's convolutions, with every filter turned."""

from typing import Any

import keras
from keras import ops

from rikeras.arguments import Tensor
from rikeras.geometry.filters import filter_bases
from rikeras.models.baseline import CONV_SIZE
from rikeras.turning import turn_images

BATCH_PARTS = 8


class TurnedPath:
    """If `aligned`, the last map is turned back by the filters' angle."""

    def __init__(self, model: keras.Model, method: str, rotations: int, aligned: bool) -> None:
        self._model, self._rotations, self._aligned = model, rotations, aligned
        self._bases = filter_bases(method, CONV_SIZE, rotations).astype("float32")

    def at_random(self, images: Tensor, seed: Any) -> Tensor:
        """Gives each image one angle, which estimates the sum over all of them far more cheaply.

        Parts of the batch get different angles: one angle for all makes the steps noisy.
        """
        orientations = keras.random.shuffle(ops.arange(1, self._rotations), seed=seed)
        count = ops.shape(images)[0]
        # Repeats make the parts equal, and never empty, which oneDNN's convolution rejects.
        rows = ops.arange(count + -count % BATCH_PARTS, dtype="int32") % count
        maps = [
            self.at(part, orientations[number % (self._rotations - 1)])
            for number, part in enumerate(ops.split(ops.take(images, rows, axis=0), BATCH_PARTS))
        ]
        return ops.concatenate(maps)[:count]

    def at(self, images: Tensor, orientation: Any) -> Tensor:
        basis = ops.take(self._bases, orientation, axis=0)

        def convolve(name: str, maps: Tensor) -> Tensor:
            layer = self._model.get_layer(name)
            kernel = ops.tensordot(
                basis, ops.reshape(layer.kernel, (-1, *layer.kernel.shape[2:])), 1
            )
            maps = layer.convolution_op(*(ops.cast(x, layer.compute_dtype) for x in (maps, kernel)))
            return layer.activation(maps + ops.cast(layer.bias, maps.dtype))

        maps = convolve("conv2", self._model.get_layer("pool1")(convolve("conv1", images)))
        if not self._aligned:
            return maps
        # Before the last pooling, where the finer grid loses less to interpolation.
        return turn_images(maps, ops.cast(orientation, "float32") * (-360 / self._rotations))
