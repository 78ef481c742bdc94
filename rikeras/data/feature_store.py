"""Keeps frozen features on disk, so that no image goes through a backbone twice."""

import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from rikeras.base.arguments import InputError
from rikeras.base.pool import CURRENT_POOL
from rikeras.base.tf32 import without_tf32
from rikeras.base.types import Array, Shape, Tensor
from rikeras.data import feature_database
from rikeras.geometry.networks import SHALLOW_BACKBONE
from rikeras.layers.device import has_only_cpus
from rikeras.models.backbones.frozen import FrozenDirections, FrozenFeatures, build_backbone
from rikeras.models.backbones.weights import WeightsLocation, find_weights
from rikeras.models.cpu_paths import use_cpu_paths

# Images. With their rotations they fill the cores, and still fit the processor's cache.
BATCH_SIZE = 8
MAX_BATCH_PIXELS = BATCH_SIZE * 224**2
BATCHES_A_WORKER = 8
BATCHES_AT_ONCE = 2  # One keeps the cores busy while the other is between operations.
MAX_OPEN_STORES = 8  # Each holds a backbone's weights and kernels, of up to 130 MB.
ROW_FORMAT = b"features, then their checksum"  # In each key, so rows of another form are not found.
WrapBackbone = Callable[[FrozenFeatures], FrozenFeatures]


class FeatureStore:
    """One frozen backbone's features, which are computed once and then read from disk.

    A row is known by the pixels that go in, and by the backbone's weights, size and views.

    Attributes:
        reopen: Makes the same store in another process, if it can be made there.
    """

    def __init__(self, backbone: FrozenFeatures) -> None:
        self.backbone = backbone
        self.reopen: Callable[[], FeatureStore] | None = None
        self.width = backbone.compute_output_shape((None,))[1] or 0
        views: tuple[object, ...] = backbone.name, backbone.rotations, backbone.reflections
        if isinstance(backbone, FrozenDirections):
            views += (backbone.harmonic, backbone.disc)
        self._digest = hashlib.sha256(ROW_FORMAT + repr(views).encode())
        for weight in backbone.get_weights():
            self._digest.update(np.ascontiguousarray(weight).data)

    @without_tf32()
    def get(self, images: Array) -> Array:
        """Returns the features of a batch of scaled images, and stores those that are new."""
        images = np.ascontiguousarray(images, np.float32)
        keys = [*map(self._make_key, images)]
        stored = feature_database.read_features(keys)
        new_rows = [*{key: row for row, key in enumerate(keys) if key not in stored}.values()]
        count = min(BATCH_SIZE, max(1, MAX_BATCH_PIXELS // self.backbone.layer.input_shape[1] ** 2))
        batches = [new_rows[start : start + count] for start in range(0, len(new_rows), count)]
        outputs = self._compute_all(images[rows] for rows in batches) if batches else []
        for rows, features_of_rows in zip(batches, outputs, strict=True):
            computed = zip(rows, features_of_rows, strict=True)
            fresh = {keys[row]: features.tobytes() for row, features in computed}
            feature_database.write_features(fresh)
            stored |= fresh
        return np.stack([np.frombuffer(stored[key], np.float32) for key in keys])

    def compute(self, images: Array) -> Array:
        """Runs the backbone, without reading or storing anything."""
        return self._traced(tf.constant(images, tf.float32)).numpy()

    @functools.cached_property
    def _traced(self) -> Callable[[tf.Tensor], tf.Tensor]:
        images = tf.TensorSpec((None, None, None, self.backbone.layer.input_shape[3]))
        function = tf.function(lambda x: self.backbone(x), autograph=False)
        with use_cpu_paths(self.backbone):
            return function.get_concrete_function(images)

    def _compute_all(self, batches: Iterable[Array]) -> Iterator[Array]:
        if not (self.reopen and (pool := CURRENT_POOL.get())):
            _ = self._traced  # Tracing changes the layers, so it comes before any thread.
            with ThreadPoolExecutor(BATCHES_AT_ONCE if has_only_cpus() else 1) as threads:
                yield from threads.map(self.compute, batches)
            return
        compute = functools.partial(_compute_on_worker, self.reopen, self.identity)
        yield from pool.map(compute, batches)

    @property
    def identity(self) -> bytes:
        return self._digest.digest()

    def _make_key(self, image: Array) -> bytes:
        digest = self._digest.copy()
        digest.update(repr(image.shape).encode())
        digest.update(image.data)
        return digest.digest()


@without_tf32()
def _compute_on_worker(reopen: Callable[[], FeatureStore], identity: bytes, images: Array) -> Array:
    if (store := reopen()).identity != identity:
        raise InputError("A worker has other pretrained weights than this machine.")
    return store.compute(images)


def count_images_at_once() -> int:
    """How many to ask a store for, to keep the cores or the workers busy."""
    pool = CURRENT_POOL.get()
    return BATCH_SIZE * (BATCHES_A_WORKER * pool.size if pool else BATCHES_AT_ONCE)


class StoredFeatures(keras.layers.Layer):
    """Stands in for a backbone, in a model that runs eagerly and is never saved."""

    def __init__(self, store: FeatureStore) -> None:
        super().__init__(name=store.backbone.name, autocast=False)
        self.store, self.backbone = store, store.backbone

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return self.backbone.compute_output_shape(input_shape)

    def call(self, inputs: Tensor) -> Tensor:
        return keras.ops.convert_to_tensor(self.store.get(keras.ops.convert_to_numpy(inputs)))


def open_feature_store(
    name: str,
    side: int,
    bands: int,
    rotations: int = 4,
    reflections: bool = False,
    weights: WeightsLocation = None,
    wrap: WrapBackbone | None = None,
) -> FeatureStore:
    """Returns the store of a pretrained backbone. A process builds and traces each only once.

    `wrap` changes how the backbone's rotated views are combined, and must be hashable.
    """
    source = "resnet18" if name == SHALLOW_BACKBONE else name
    file = find_weights([source], weights)[source].resolve()
    design = name, side, bands, rotations, reflections
    store = _open_store(*design, file, file.stat().st_mtime, wrap)
    store.reopen = functools.partial(open_feature_store, *design, file if weights else None, wrap)
    return store


@functools.lru_cache(MAX_OPEN_STORES)
def _open_store(
    name: str,
    side: int,
    bands: int,
    rotations: int,
    reflections: bool,
    file: Path,
    modified: float,  # Only a part of the cache's key.
    wrap: WrapBackbone | None,
) -> FeatureStore:
    shape = (None, None, bands)
    model = build_backbone(name, shape, reflections, side=side, rotations=rotations, weights=file)
    return FeatureStore(wrap(model.layers[-1]) if wrap else model.layers[-1])


def use_feature_store(model: keras.Model) -> keras.Model:
    """Returns a model with the same outputs, whose frozen backbones read stored features."""
    if not any(isinstance(layer, FrozenFeatures) for layer in model.layers):
        return model

    def replace_backbone(layer: keras.Layer) -> keras.Layer:
        return StoredFeatures(FeatureStore(layer)) if isinstance(layer, FrozenFeatures) else layer

    clone = keras.models.clone_model(model, clone_function=replace_backbone)
    clone.run_eagerly = True
    return clone
