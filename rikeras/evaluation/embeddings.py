"""What a nearest-neighbour model knows besides the class: where each image lies."""

from typing import Any

import keras
import numpy as np

from rikeras.base.arguments import InputError, whole_number
from rikeras.evaluation.angles import BATCH_SIZE
from rikeras.layers import NearestNeighbours
from rikeras.models.common import without_layer


def embed(model: keras.Model, images: Any) -> np.ndarray:
    """(images, features), from a model that ends in `NearestNeighbours`, for images as it takes."""
    if not isinstance(model.layers[-1], NearestNeighbours):
        raise InputError(f"{model.name} has no embedding: it does not end in NearestNeighbours.")
    # Not `predict_on_batch`, which gives one copy for each replica of a strategy.
    return without_layer(model, model.layers[-1]).predict(images, BATCH_SIZE, verbose=0)


def most_similar(
    model: keras.Model, queries: Any, images: Any, count: int = 5
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `images` nearest to each query, nearest first, and their distances.

    Both have shape (queries, count). One image alone, as a query, gives shape (count,).
    """
    from sklearn.neighbors import NearestNeighbors  # Slow to import, and seldom needed.

    count = min(whole_number("count", count), len(images))
    queries, images = np.asarray(queries), np.asarray(images)
    is_single = queries.ndim < images.ndim and (*queries.shape[1:], 1) != images.shape[1:]
    index = NearestNeighbors(n_neighbors=count).fit(embed(model, images).astype("float64"))
    points = embed(model, queries[None] if is_single else queries)
    distances, rows = index.kneighbors(points.astype("float64"))
    return (rows[0], distances[0]) if is_single else (rows, distances)
