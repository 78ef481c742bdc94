"""The peak memory of 10,000 queries at once against a bank of 60,000 embeddings."""

import resource
import time

import keras
import numpy as np

import rikeras

STORED, QUERIES, FEATURES = 60_000, 10_000, 70

if __name__ == "__main__":
    rng, layer = np.random.default_rng(0), rikeras.NearestNeighbours(10, STORED)
    layer.store(rng.standard_normal((STORED, FEATURES), "f"), rng.integers(10, size=STORED))
    model = keras.Sequential([keras.Input((FEATURES,)), layer])
    queries = rng.standard_normal((QUERIES, FEATURES), "f")
    for name, call in {"As a graph": model.predict_on_batch, "Eagerly": model}.items():
        start = time.perf_counter()
        call(queries)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts in kB.
        print(
            f"{name}: {time.perf_counter() - start:.1f} s; the process has peaked at {peak:.2f} GB"
        )
