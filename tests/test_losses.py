import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rikeras.losses import SmoothedCrossentropy, rif_objective, rif_penalty
from tests.support import noise


@given(st.integers(1, 4), st.integers(1, 8), st.integers(1, 5))
def test_objective_is_the_sum_over_pairs(images, orientations, size):
    features = noise(images, orientations, size)
    pairs = (pair for image in features for pair in itertools.combinations(image, 2))
    expected = sum(((a - b) ** 2).sum() for a, b in pairs)
    assert float(rif_objective(features)) == pytest.approx(expected, rel=1e-4)


def test_normalised_penalty_is_the_mean_distance_over_the_variance():
    features = noise(6, 2, 5)
    distance = ((features[:, 0] - features[:, 1]) ** 2).sum(axis=1).mean()
    expected = distance / features.reshape(12, 5).var(axis=0).sum()
    for scale in (0.1, 1, 1000):
        assert float(rif_penalty(scale * features)) == pytest.approx(expected, rel=1e-4)


def test_an_image_of_no_weight_leaves_the_penalty_alone():
    features, weights = noise(4, 3, 5), np.array([1.0, 1, 1, 0])
    expected = 0.75 * float(rif_penalty(features[:3]))
    assert float(rif_penalty(features, sample_weight=weights)) == pytest.approx(expected, rel=1e-5)


def test_half_precision_does_not_overflow():
    assert np.isfinite(rif_objective((100 * noise(64, 8, 100)).astype("float16")))


def test_another_rank_is_refused():
    with pytest.raises(ValueError, match=r"\(images, orientations, features\)"):
        rif_objective(noise(3, 4))


def test_smoothed_crossentropy_spreads_a_share_of_each_label():
    probabilities, labels = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]), np.array([0, 1])
    targets = 0.7 * np.eye(3)[labels] + 0.1
    loss = SmoothedCrossentropy(label_smoothing=0.3)(labels, probabilities)
    np.testing.assert_allclose(loss, -(targets * np.log(probabilities)).sum() / 2, rtol=1e-5)
