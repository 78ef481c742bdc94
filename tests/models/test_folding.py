from unittest import mock

import keras
import numpy as np
import pytest
import scipy.special
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import rikeras
from rikeras.layers import spectral
from rikeras.models.folding import fold_weights, trace_folded_model
from tests.layers.gradients import assert_all_close
from tests.support import noise
from tests.sweeps import sweep


@pytest.mark.parametrize(
    ("kind", "count", "fourier"),
    [
        (rikeras.GroupConv2D, 2, True),
        sweep(rikeras.GroupConv2D, 16, True),
        (rikeras.GroupConv2D, 16, False),
        sweep(rikeras.ResidualBlock, 2, True),
        (rikeras.ResidualBlock, 16, True),
        sweep(rikeras.ResidualBlock, 16, False),
    ],
)
def test_a_folded_layer_reads_no_variable_and_gives_the_same_result(kind, count, fourier):
    maps = noise(count, 8, 8, 8, 16)
    model = keras.Sequential([keras.Input(maps.shape[1:]), kind(12, 5), kind(12, 1)])
    model.set_weights([w + 0.1 * noise(*w.shape) ** 2 for w in model.get_weights()])
    with fold_weights(model, fourier):
        any_batch = tf.TensorSpec(model.input_shape)
        traced = tf.function(lambda x: model(x)).get_concrete_function(any_batch)
    operations = {each.type for each in traced.graph.get_operations()}
    assert not traced.captured_inputs
    assert bool(operations & {"If", "StatelessIf"}) == fourier
    assert_all_close([traced(tf.constant(maps))], [model(maps)])


@pytest.fixture(scope="module")
def of_any_size():
    """Every step of a U-Net, with its quick graph. The last norm's input has a second taker."""
    maps = keras.Input((None, None, 4, 32))
    x = rikeras.GroupConv2D(32, 3)(rikeras.Downsample2D("smooth")(maps))
    x = keras.layers.ReLU()(rikeras.BatchNormalization()(x))
    x = rikeras.GroupConv2D(32, 3, padding="valid")(
        keras.ops.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0), (0, 0)])
    )
    x = x + rikeras.BatchNormalization()(x)
    model = keras.Model(maps, rikeras.Upsample2D()([x, maps]))
    model.set_weights([w + 0.01 * noise(*w.shape) ** 2 for w in model.get_weights()])
    watching = {"autospec": True, "side_effect": spectral.Plan.convolve}
    with mock.patch.object(spectral.Plan, "convolve", **watching) as watched:
        quick = trace_folded_model(model, fourier=True)
    assert watched.call_count == 2
    return model, quick


@given(st.sampled_from([1, 2, 7, 128, 131, 150]), st.sampled_from([1, 4, 5, 129, 134]))
def test_a_folded_graph_for_any_size_equals_the_model(of_any_size, height, width):
    model, quick = of_any_size
    maps = noise(1, height, width, 4, 32)
    assert_all_close([quick(maps)], [model(maps)])


def test_batch_norm_and_relu_are_folded_into_the_convolution_of_a_sequential_model():
    layers = rikeras.RotatedConv2D(2, 3), rikeras.BatchNormalization(), keras.layers.ReLU()
    model = keras.Sequential([keras.Input((6, 6, 1)), *layers])
    model.set_weights([w + noise(*w.shape) ** 2 for w in model.get_weights()])
    with fold_weights(model):
        traced = tf.function(lambda x: model(x)).get_concrete_function(tf.TensorSpec((2, 6, 6, 1)))
    assert "Mul" not in {each.type for each in traced.graph.get_operations()}
    assert_all_close([traced(tf.constant(x := noise(2, 6, 6, 1)))], [model(x)])


@pytest.mark.parametrize("classes", [2, 8, 9])
def test_a_map_keeps_its_probabilities_however_large_its_logits(classes):
    images = noise(2, 4, 5, 3) * np.array([1, 1e4], "float32")[:, None, None, None]
    head = keras.layers.Dense(classes, "softmax")
    model = keras.Sequential([keras.Input((None, None, 3)), head])
    expected = scipy.special.softmax(images @ head.kernel.numpy(), axis=3)
    np.testing.assert_allclose(trace_folded_model(model, fourier=True)(images), expected, atol=1e-5)
