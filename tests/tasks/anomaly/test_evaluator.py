import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from rikeras.data.split import Split
from rikeras.tasks.anomaly import evaluator
from rikeras.tasks.parts.held_out import HeldOut

LABELS = np.arange(120) % 2


@pytest.fixture
def score(monkeypatch):
    """Scores a detector that confuses good with bad from 55° to 80° within each quarter."""
    views = []

    def predict(model, split, angles, description):
        views.extend(angles)
        is_confused = np.abs(angles % 90 - 67.5) < 12.5
        return np.where(is_confused, 1 - split.labels, split.labels)[:, None, None]

    def run(max_rotated, labels=LABELS):
        held_out = HeldOut.for_model(None, Split(np.zeros((len(labels), 2, 2, 1)), labels))
        state = type("State", (), {"threshold": 0.5})
        scores = evaluator.AnomalyEvaluator(state)._score_rotated(held_out, labels, max_rotated, {})
        return scores, np.array(views)

    monkeypatch.setattr(evaluator, "_predict", predict)
    return run


def test_a_sample_is_rotated_only_once_and_still_shows_the_worst_angle(score):
    scores, views = score(30)
    assert len(views) == scores.scored.any_angle == 90
    assert scores.scored.worst_angle == 30
    assert (scores.worst_angle, scores.by_angle[22.5]) == (67.5, 1)
    assert scores.worst < 0.3


def test_all_the_images_are_scored_at_each_angle_on_request(score):
    scores, views = score(120)
    assert len(views) == 4 * 120
    assert [scores.by_angle[angle] for angle in evaluator.ANGLES] == [1, 1, 0]
    is_confused = np.abs(views[:120] % 90 - 67.5) < 12.5
    assert scores.any_angle == pytest.approx(roc_auc_score(LABELS, LABELS ^ is_confused))


def test_a_few_bad_images_are_all_scored_at_each_angle(score):
    scores, _ = score(20, labels=np.int32(np.arange(120) < 9))
    assert [scores.by_angle[angle] for angle in evaluator.ANGLES] == [1, 1, 0]
    assert scores.independent.worst_angle == 9
