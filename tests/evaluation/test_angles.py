import keras
import numpy as np

from rikeras.data.parts import Part
from rikeras.tasks.classify import Classify
from rikeras.tasks.scoring import score


def test_scores_of_a_model_whose_answer_is_known_at_every_angle():
    # The model says 1 while the bright side is within 90° of the direction 80° left of the top.
    down, right = np.indices((9, 9), dtype="float32") - 4
    direction = (-down * np.cos(np.radians(80)) - right * np.sin(np.radians(80))).ravel()
    model = keras.Sequential(
        [keras.Input((9, 9, 1)), keras.layers.Flatten(), keras.layers.Dense(2)]
    )
    model.set_weights([np.stack([-direction, direction], axis=1), np.zeros(2)])
    bright_top = -down * (np.hypot(down, right) <= 3)
    part = Part(np.tile(bright_top[..., None], (101, 1, 1, 1)), np.ones(101, int))
    scores, _ = score(Classify(names="ab"), model, part)
    right_at = [float(angle) for angle, value in scores["accuracy_by_angle"].items() if value == 1]
    assert right_at == [0, 22.5, 45, 67.5, 90, 112.5, 135, 157.5]
    assert (scores["accuracy_upright"], scores["accuracy_rotated"]) == (1, 0.5)
