import keras
import numpy as np
import pytest
import tensorflow as tf

import rikeras
from tests.layers.gradients import assert_all_close, outputs_and_gradients
from tests.support import noise


@pytest.mark.parametrize("shape", [(3, 4, 5, 8, 2), (3, 2, 5, 4, 8), (1, 1, 1, 4, 3), (3, 4, 5, 2)])
@pytest.mark.parametrize(
    "options", [{}, {"center": False}, {"scale": False}, {"trainable": False}, {"axis": 1}]
)
def test_our_batch_norm_equals_the_stock_one(shape, options):
    maps, results = 3 + 2 * noise(*shape), []
    for kind in (rikeras.BatchNormalization, keras.layers.BatchNormalization):
        layer = kind(momentum=0.7, **options)
        layer.build(shape)
        layer.set_weights([1 + noise(*w.shape, seed=n) ** 2 for n, w in enumerate(layer.weights)])
        passes = [outputs_and_gradients(layer, maps, training=mode) for mode in (True, False)]
        results.append([*passes[0], *passes[1], *layer.get_weights()])
    assert_all_close(*results)


@pytest.mark.parametrize("is_traced", [False, True])
@pytest.mark.parametrize("channels", [4, 8])
def test_a_gradient_penalty_has_the_stock_gradient(channels, is_traced):
    # Each orientation has its own mean, so that pooling their statistics matters.
    maps = tf.constant(noise(3, 2, 2, 4, channels) + noise(4, channels, seed=1))
    results = []
    for kind in (rikeras.BatchNormalization, keras.layers.BatchNormalization):
        layer = kind()
        layer.build(maps.shape)

        def differentiate_twice(maps, layer=layer):
            with tf.GradientTape() as outer:
                outer.watch(maps)
                with tf.GradientTape() as inner:
                    inner.watch(maps)
                    loss = tf.reduce_sum(tf.sin(layer(maps, training=True)))
                penalty = tf.reduce_sum(inner.gradient(loss, maps) ** 2)
            return outer.gradient(penalty, [maps, layer.gamma.value, layer.beta.value])

        results.append(
            (tf.function(differentiate_twice) if is_traced else differentiate_twice)(maps)
        )
    assert_all_close(*results)


@pytest.mark.parametrize("channels", [4, 8])
def test_a_large_mean_does_not_drown_the_variance(channels):
    maps = 1000 + noise(8, 16, 16, 4, channels)
    exact, axes = maps.astype(float), (0, 1, 2, 3)
    expected = (exact - exact.mean(axes)) / np.sqrt(exact.var(axes) + 1e-3)
    np.testing.assert_allclose(
        rikeras.BatchNormalization()(maps, training=True), expected, atol=1e-2
    )


def test_our_batch_norm_needs_no_renorm_attribute():
    layer, maps = rikeras.BatchNormalization(epsilon=1e-9), noise(2, 3, 3, 4, 2)
    layer.build(maps.shape)
    vars(layer).pop("renorm", None)  # As in Keras 3.13.
    assert_all_close([layer(maps)], [maps])


def test_weights_saved_with_stock_batch_norm_load_into_ours(tmp_path):
    stock, ours = (
        keras.Sequential([keras.Input((2, 2, 4, 3)), kind()])
        for kind in (keras.layers.BatchNormalization, rikeras.BatchNormalization)
    )
    stock.set_weights(noise(4, 3))
    stock.save_weights(tmp_path / "stock.weights.h5")
    ours.load_weights(tmp_path / "stock.weights.h5")
    np.testing.assert_array_equal(ours.get_weights(), stock.get_weights())
    ours.save(tmp_path / "ours.keras")
    (loaded,) = keras.saving.load_model(tmp_path / "ours.keras").layers
    assert type(loaded) is rikeras.BatchNormalization


@pytest.mark.parametrize("channels", [4, 8])
def test_it_trains_under_xla_and_on_an_empty_batch(channels):
    layer, maps = rikeras.BatchNormalization(), tf.constant(noise(2, 3, 3, 4, channels))
    layer.build(maps.shape)

    def differentiate(maps):
        with tf.GradientTape() as tape:
            tape.watch(maps)
            loss = tf.reduce_sum(tf.sin(layer(maps, training=True)))
        return tape.gradient(loss, maps)

    assert_all_close([tf.function(differentiate, jit_compile=True)(maps)], [differentiate(maps)])
    assert differentiate(maps[:0]).shape == (0, 3, 3, 4, channels)
