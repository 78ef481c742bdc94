import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rikeras.optimizers import Momentum
from rikeras.schedules import InverseDecay, StepDecay


@given(st.integers(0, 10**6), st.floats(0.1, 1), st.integers(10**5, 10**6), st.floats(0, 2))
def test_the_rates_follow_the_handout_and_survive_saving(step, gamma, size, power):
    expected = {
        StepDecay(0.3, gamma, size): 0.3 * gamma ** (step // size),
        InverseDecay(0.3, gamma, power): 0.3 / (1 + gamma * step) ** power,
    }
    for schedule, rate in expected.items():
        loaded = keras.saving.deserialize_keras_object(
            keras.saving.serialize_keras_object(schedule)
        )
        assert float(loaded(step)) == pytest.approx(rate, rel=1e-4)


def test_a_drop_of_the_rate_slows_momentum_at_once():
    weight, optimizer = keras.Variable([1.0]), Momentum(StepDecay(0.1, 0.5, 2), 0.8)
    expected, velocity = 1.0, 0.0
    for step, gradient in enumerate([1.0, -2.0, 0.5, 3.0, 0.0]):
        optimizer.apply([keras.ops.array([gradient])], [weight])
        velocity = gradient + 0.8 * velocity
        expected -= 0.1 * 0.5 ** (step // 2) * velocity
        np.testing.assert_allclose(weight, [expected], atol=1e-6)
    assert Momentum.from_config(optimizer.get_config()).momentum == 0.8
