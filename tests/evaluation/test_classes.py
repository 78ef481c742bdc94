import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from rikeras.evaluation.classes import confident_mistakes, interval_95, score_by_class


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_the_scores_are_scikit_learns(pairs):
    labels, predicted = np.array(pairs).T
    rows = score_by_class(labels, predicted, "abcd").values()
    found = [[row[key] for row in rows] for key in ("precision", "recall", "images")]
    precision, recall, _, images = metrics.precision_recall_fscore_support(
        labels, predicted, labels=range(4), zero_division=np.nan
    )
    np.testing.assert_allclose(np.array(found, float), [precision, recall, images])
    matrix = [[row["predicted_as"].get(name, 0) for name in "abcd"] for row in rows]
    assert matrix == metrics.confusion_matrix(labels, predicted, labels=range(4)).tolist()


@pytest.mark.parametrize(("correct", "count"), [(0, 1), (8, 11), (20, 20), (2560, 2700)])
def test_the_interval_is_scipys(correct, count):
    expected = stats.binomtest(correct, count).proportion_ci(method="wilson")
    assert interval_95(correct / count, count) == pytest.approx(expected, abs=1e-4)


def test_the_surest_mistakes_come_first():
    probabilities = np.array([[0.4, 0.6], [0.99, 0.01], [0.1, 0.9], [0.8, 0.2]])
    assert confident_mistakes(np.array([0, 0, 0, 1]), probabilities, 2).tolist() == [2, 3]
