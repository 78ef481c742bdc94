"""The interface through which a trained model is applied to a user's images."""

import abc
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar, NamedTuple, TypeVar, cast

import keras
from keras import ops

from rikeras.base.arguments import InputError
from rikeras.base.types import Array, Tensor
from rikeras.evaluation.embeddings import compute_outputs_and_features
from rikeras.evaluation.out_of_distribution import OODDetector
from rikeras.evaluation.tiles import Tiler
from rikeras.io.formats import ImageFormat
from rikeras.io.images import Reader, Unreadable
from rikeras.io.inputs import ImageInput
from rikeras.models.folding import trace_folded_model
from rikeras.tasks.parts.results import Result

T = TypeVar("T")
OUT_OF_RANGE = "has pixels far outside the training images' range"
BatchFunction = Callable[[Array], Array]
PixelFunction = Callable[["LoadedModel", Array], Array]
MapOnWorkers = Callable[[PixelFunction, Iterable[Array]], Iterator[Array]]


class PredictOptions(NamedTuple):
    """What is asked of a prediction.

    Attributes:
        output_dir: Gets a file for each image, such as its mask.
        window: The side of the squares in which a classifier maps a large image.
        keeps_mask: Whether a result holds its map's pixels in memory.
        polygons: Whether a map's regions go to `output_dir` too.
        probabilities: Whether a map's probabilities go to `output_dir`, or else into its result.
    """

    output_dir: Path | None = None
    window: int | None = None
    keeps_mask: bool = True
    polygons: bool = False
    probabilities: bool = False

    def find_folder(self, image: ImageInput) -> Path | None:
        """Returns where an image's files go."""
        return self.output_dir and self.output_dir / image.subfolder

    def refuse_map_files(self) -> None:
        """Refuses the options that need a map, for a prediction that makes none."""
        if self.polygons or self.probabilities:
            flag = "--polygons" if self.polygons else "--probabilities"
            raise InputError(f"{flag} is for segmentation, or for a classifier with --window.")


@dataclasses.dataclass(frozen=True)
class Explanation:
    """Where a model looked in one image.

    Attributes:
        path: The image's file, or None for an image in memory.
        heat_map: For each pixel, how much the prediction weakens when that part is hidden. An
            image of more than 1,024 pixels a side is shrunk to that first.
        overlay: The image under its heat map, as 8-bit RGB.
    """

    path: str | None
    heat_map: Array = dataclasses.field(repr=False)
    overlay: Array = dataclasses.field(repr=False)


class LoadedModel:
    """A model on framed images, with what it takes to read them. It traces each graph once.

    Attributes:
        map_on_workers: If it is set, `map` hands its work to this.
        image_count: Of a whole job, of which one call may be only a part.
    """

    def __init__(
        self,
        model: keras.Model,
        image_format: ImageFormat,
        reader: Reader,
        ood_detector: OODDetector | None,
    ) -> None:
        self.model, self.format = model, image_format
        self.reader, self.ood_detector = reader, ood_detector
        self._functions: dict[tuple[object, bool], BatchFunction] = {}
        self._kept: dict[type, object] = {}
        self.map_on_workers: MapOnWorkers | None = None
        self.image_count = 0

    @cached_property
    def tiler(self) -> Tiler:
        """Runs a fully convolutional model over an image of any size."""
        return Tiler(self.model, map_tiles=partial(self.map, predict_tile))

    def map(self, function: PixelFunction, parts: Iterable[Array]) -> Iterator[Array]:
        """Applies a module's function to the parts of one large image, in order."""
        if self.map_on_workers:
            return self.map_on_workers(function, parts)
        return (function(self, part) for part in parts)

    def keep(self, kind: type[T], make: Callable[[], T]) -> T:
        """Makes a task's own wrapper of the model only once."""
        if kind not in self._kept:
            self._kept[kind] = make()
        return cast(T, self._kept[kind])

    def trace(
        self, call: Callable[[keras.Model, Tensor], Tensor], fourier: bool = False
    ) -> BatchFunction:
        """Returns `call` on this model as a quick function of a NumPy batch."""
        if self.model.run_eagerly:  # Its features come from a store, outside any graph.
            return lambda images: ops.convert_to_numpy(
                call(self.model, ops.cast(images, "float32"))
            )
        if (call, fourier) not in self._functions:
            self._functions[call, fourier] = trace_folded_model(
                self.model, lambda images: call(self.model, images), fourier, self.format.shape
            )
        return self._functions[call, fourier]


def predict_tile(loaded: LoadedModel, pixels: Array) -> Array:
    return loaded.tiler.whole(pixels)


def compute_outputs(model: keras.Model, images: Tensor) -> Tensor:
    return model(images, training=False)


def compute_features(model: keras.Model, images: Tensor) -> Tensor:
    return compute_outputs_and_features(model, images)[1]


def compute_both(model: keras.Model, images: Tensor) -> Tensor:
    """Returns each image's outputs, followed by its features."""
    return ops.concatenate(compute_outputs_and_features(model, images), axis=1)


class Inference(abc.ABC):
    """Each method refuses a bad request at once, then yields for each image in order."""

    is_tiled: ClassVar[bool] = False  # Whether images of any size are predicted in tiles.

    @abc.abstractmethod
    def list_columns(self, options: PredictOptions, with_details: bool) -> list[str]:
        """Lists the columns of `rikeras predict`, from the path on."""

    @abc.abstractmethod
    def predict(
        self, loaded: LoadedModel, images: Sequence[ImageInput], options: PredictOptions
    ) -> Iterator[Result | Unreadable]: ...

    @abc.abstractmethod
    def embed(
        self, loaded: LoadedModel, images: Sequence[ImageInput]
    ) -> Iterator[Array | Unreadable]: ...

    @abc.abstractmethod
    def explain(
        self, loaded: LoadedModel, images: Sequence[ImageInput]
    ) -> Iterator[Explanation | Unreadable]: ...
