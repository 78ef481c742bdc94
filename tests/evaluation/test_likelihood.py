import numpy as np
import pytest
from scipy.special import logsumexp

import rikeras
from tests.enumeration import Enumerated, all_bits, randomised
from tests.support import noise


def test_ais_finds_the_enumerated_likelihood():
    exact = Enumerated("dense")
    result = rikeras.log_likelihood(exact.rbm, exact.visible[3:9], temperatures=500)
    assert result.log_partition == pytest.approx(logsumexp(exact.minus_energies()), abs=0.02)
    assert result.mean == pytest.approx(exact.log_probabilities()[3:9].mean(), abs=0.02)


@pytest.mark.parametrize("visible", ["binary", "gaussian"])
def test_the_error_bar_is_as_wide_as_the_errors(visible):
    rbm = randomised(rikeras.RBMLayer(8, visible=visible, noise=0.7), (30,), scale=0.3)
    (kernel, hidden_bias, bias), hidden = rbm.get_weights(), all_bits(8)
    pull = hidden @ kernel.T
    if visible == "binary":
        summed_out = np.logaddexp(0, bias + pull)
    else:
        summed_out = bias * pull + (0.7 * pull) ** 2 / 2 + np.log(2 * np.pi * 0.7**2) / 2
    exact = logsumexp(hidden @ hidden_bias + summed_out.sum(axis=1))
    results = [rikeras.log_likelihood(rbm, noise(50, 30) > 0, 100, seed=s) for s in range(20)]
    scores = [(result.log_partition - exact) / result.ais_error for result in results]
    assert 0.5 < np.std(scores) < 2 and abs(np.mean(scores)) < 1


@pytest.mark.parametrize(
    ("rows", "message"), [(np.full((2, 4), 0.5), "zeros and ones"), (np.ones((2, 5)), "shape")]
)
def test_rows_without_a_likelihood_are_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        rikeras.log_likelihood(Enumerated("dense").rbm, rows)
