"""Chooses and orders rows by their labels."""

import numpy as np


def balanced_rows(labels: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most `count` random rows, in order, shared among the classes as equally as they allow."""
    rows, places = _by_class(labels, rng)
    return np.sort(rows[np.lexsort((rng.random(len(rows)), places))[:count]])


def paired_rows(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Every row, shuffled so that rows 2i and 2i + 1 are classmates, however many the classes.

    A class of odd size shows one row twice. Rows that are alone in their class keep each other
    company.
    """
    rows, places = _by_class(labels, rng)
    firsts = np.flatnonzero(places == 0)
    sizes = np.diff(firsts, append=len(rows))
    odd = (sizes % 2 == 1) & (sizes > 1)
    alone = np.repeat(sizes == 1, sizes)
    repeats = (firsts + sizes)[odd]
    paired = np.insert(rows, repeats, rows[firsts[odd]])[~np.insert(alone, repeats, False)]
    rows = np.concatenate([paired, rng.permutation(rows[alone])])
    pairs = rng.permutation(rows[: len(rows) // 2 * 2].reshape(-1, 2))
    return np.concatenate([pairs.ravel(), rows[pairs.size :]])


def _by_class(labels: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows, sorted by class and shuffled within it, and each one's place in its class."""
    rows = np.lexsort((rng.random(len(labels)), labels))
    return rows, np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
