import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

from rikeras import NearestNeighbours
from tests.support import noise


@given(
    stored=st.integers(7, 60),
    spare=st.integers(0, 5),
    neighbours=st.integers(1, 7),
    vote=st.sampled_from(["distance", "uniform"]),
    offset=st.sampled_from([0, 1000]),
)
@example(stored=4097, spare=0, neighbours=5, vote="distance", offset=0)  # Chunks, the last of one.
def test_votes_equal_scikit_learns(stored, spare, neighbours, vote, offset):
    points, labels = noise(stored, 6) + offset, np.arange(stored) % 3
    queries = np.concatenate([noise(20, 6, seed=1) + offset, points[-1:]])
    layer = NearestNeighbours(3, stored + spare, neighbours, vote)
    layer.store(points, labels)
    peer = KNeighborsClassifier(neighbours, weights=vote, algorithm="kd_tree").fit(points, labels)
    np.testing.assert_allclose(layer(queries), peer.predict_proba(queries), atol=1e-5)


def test_empty_places_do_not_vote():
    layer = NearestNeighbours(4, bank_size=10, vote="uniform")
    np.testing.assert_allclose(layer(noise(1, 2)), 0.25)
    layer.store(noise(2, 2), [1, 3])
    np.testing.assert_allclose(layer(noise(1, 2)), [[0, 0.5, 0, 0.5]])


@pytest.mark.parametrize(("labels", "message"), [([0, 2], "0 to 1, not"), ([0] * 3, "up to")])
def test_a_refused_bank_leaves_the_old_one(labels, message):
    layer = NearestNeighbours(2, bank_size=2)
    layer.store(noise(1, 2), [1])
    with pytest.raises(ValueError, match=message):
        layer.store(noise(len(labels), 2), labels)
    np.testing.assert_allclose(layer(noise(1, 2)), [[0, 1]])
