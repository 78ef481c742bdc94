import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from rikeras.models import cpu_paths
from rikeras.models.folding import trace_folded_model
from tests.support import noise


def trace(model, images):
    function = tf.function(lambda x: model(x), autograph=False)
    with cpu_paths.use_cpu_paths(model):
        traced = function.get_concrete_function(tf.TensorSpec((None, *images.shape[1:])))
    return traced(tf.constant(images)), {each.type for each in traced.graph.get_operations()}


@pytest.mark.parametrize(
    ("options", "sides", "is_winograd"),
    [
        ({}, (10, 7), True),
        ({"activation": "relu", "use_bias": False}, (4, 4), True),
        ({}, (3, 3), False),
        ({"strides": 2}, (6, 6), False),
        ({"dilation_rate": 2}, (6, 6), False),
        ({"padding": "valid"}, (6, 6), False),
    ],
)
def test_a_wide_convolution_gives_the_same_maps(options, sides, is_winograd):
    images = noise(2, *sides, 128)
    conv = layers.Conv2D(130, 3, bias_initializer="random_normal", **{"padding": "same"} | options)
    model = keras.Sequential([keras.Input(images.shape[1:]), conv])
    outputs, operations = trace(model, images)
    np.testing.assert_allclose(outputs, model(images), atol=5e-5)
    assert ("Conv2D" not in operations) == is_winograd
    assert "convolution_op" not in vars(conv)


@pytest.mark.parametrize(
    ("scale", "offset", "bands"),
    [(0.5, -1.0, 3), ([1.0, 2.0, 3.0], 4.0, 3), (2.0, [1.0, 2.0, 3.0], 3), ([1.0, 2.0], 0.0, 1)],
)
def test_rescaling_gives_the_same_pixels(scale, offset, bands):
    images, layer = noise(2, 4, 5, bands), layers.Rescaling(scale, offset)
    layer.build(images.shape)
    np.testing.assert_allclose(trace(layer, images)[0], images * scale + offset, atol=1e-6)


def test_many_predictions_take_these_paths_only_without_a_gpu(monkeypatch):
    images = noise(2, 5, 5, 128)
    model = keras.Sequential([keras.Input(images.shape[1:]), layers.Conv2D(128, 3, padding="same")])
    plain = trace_folded_model(model)(images)
    quick = trace_folded_model(model, fourier=True)(images)
    assert 0 < np.abs(quick - plain).max() < 5e-5
    monkeypatch.setattr(cpu_paths, "has_only_cpus", lambda: False)
    np.testing.assert_array_equal(trace_folded_model(model, fourier=True)(images), plain)


@pytest.mark.parametrize("options", [{}, {"center": False, "scale": False}, {"axis": 1}])
def test_batch_norm_gives_the_same_maps_at_any_size(options):
    images = noise(2, 4, 5, 3)
    stack = [
        layers.Rescaling([1.0, 2.0, 3.0]),
        layers.Conv2D(8, 1),
        layers.BatchNormalization(**options),
    ]
    model = keras.Sequential([keras.Input((4, None, 3)), *stack, layers.ReLU()])
    stack[2].set_weights(
        [0.5 + noise(*w.shape, seed=n) ** 2 for n, w in enumerate(stack[2].weights)]
    )
    quick = trace_folded_model(model, fourier=True)
    np.testing.assert_allclose(quick(images), model(images), atol=1e-5)
