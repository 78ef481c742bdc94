"""The handout's networks, ten crops, batch norm's statistics and feature maps."""

from functools import partial

import keras
import numpy as np
import pytest
from keras import layers

import rikeras
from tests.support import noise, numpy_conv


@pytest.mark.parametrize(
    ("build", "kernel_weights", "shapes"),
    [
        (rikeras.build_mlp_model, 1_794_000, {"dense1": (1000,), "dense2": (1000,)}),
        (
            partial(rikeras.build_small_cnn_model, pooling=False),
            225 + 51_840,
            {"conv1": (24, 24, 9)},
        ),
        (rikeras.build_small_cnn_model, 225 + 12_960, {"pool1": (12, 12, 9)}),
        (
            rikeras.build_cifar_model,
            145_376,
            {"pool1": (16, 16, 32), "pool2": (8, 8, 32), "pool3": (4, 4, 64), "dense1": (64,)},
        ),
        (
            rikeras.build_resnet34,
            21_779_648,
            {"conv1": (112, 112, 64), "layer1_2_add": (56, 56, 64), "layer2_3_add": (28, 28, 128)}
            | {"layer3_5_add": (14, 14, 256), "layer4_2_add": (7, 7, 512)},
        ),
    ],
)
def test_each_network_is_the_handouts(build, kernel_weights, shapes):
    model = build()
    assert sum(np.prod(w.shape) for w in model.weights if w.name == "kernel") == kernel_weights
    assert {name: model.get_layer(name).output.shape[1:] for name in shapes} == shapes
    assert all(type(layer).__module__.startswith("keras.") for layer in model.layers)


def ten_crops(images, side):
    last = images.shape[1] - side, images.shape[2] - side
    starts = [(last[0] // 2, last[1] // 2), (0, 0), (0, last[1]), (last[0], 0), last]
    crops = [images[:, y : y + side, x : x + side] for y, x in starts]
    return crops + [crop[:, :, ::-1] for crop in crops]


def test_the_crops_majority_wins_and_their_mean_settles_ties():
    inner, images = rikeras.build_small_cnn_model((6, 6, 1), 3), noise(200, 8, 10, 1)
    answers = np.stack([inner(crop.copy()) for crop in ten_crops(images, 6)])
    votes = np.eye(3)[answers.argmax(axis=2)].sum(axis=0)
    expected = np.where(votes == votes.max(axis=1, keepdims=True), answers.mean(0), -1).argmax(1)
    found = np.array(rikeras.with_ten_crops(inner, (8, 10, 1))(images))
    assert (found.argmax(axis=1) == expected).all() and (
        answers.mean(0).argmax(1) != expected
    ).any()
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-6)
    centre = rikeras.with_ten_crops(inner, (8, 10, 1), vote=False)
    np.testing.assert_allclose(centre(images), answers[0], atol=1e-6)
    with pytest.raises(ValueError, match=r"within \(5, 9, 1\)"):
        rikeras.with_ten_crops(inner, (5, 9, 1))


def test_training_sees_each_image_as_one_of_its_ten_crops():
    flat, images = keras.Sequential([keras.Input((2, 2, 1)), layers.Flatten()]), noise(200, 4, 4, 1)
    seen = rikeras.with_ten_crops(flat, (4, 4, 1))(images, training=True)
    matches = (np.reshape(ten_crops(images, 2), (10, 200, 4)) == np.array(seen)).all(axis=2)
    assert (matches.sum(axis=0) == 1).all() and matches.sum(axis=1).min() > 5


def test_batch_norm_gets_the_true_statistics_without_dropout():
    first, second = layers.BatchNormalization(), layers.BatchNormalization()
    frozen = layers.BatchNormalization(trainable=False)
    nested = keras.Sequential([layers.ReLU(), second, frozen])
    model = keras.Sequential([keras.Input((4, 4, 2)), layers.Dropout(0.5), first, nested])
    images = noise(1001, 4, 4, 2) * [1, 3] + np.linspace(0, 5, 1001)[:, None, None, None]
    rikeras.recompute_batch_norm(model, images)
    hidden = np.maximum(first(images), 0)
    for layer, inputs, tolerance in [(first, images, 1e-4), (second, hidden, 0.02)]:
        np.testing.assert_allclose(layer.moving_mean, inputs.mean((0, 1, 2)), rtol=tolerance)
        np.testing.assert_allclose(layer.moving_variance, inputs.var((0, 1, 2)), rtol=tolerance)
    assert not np.any(frozen.moving_mean) and first.momentum == 0.99
    for given in (keras.ops.convert_to_tensor(images[:9]), [(images[:9], np.zeros(9))]):
        first.moving_mean.assign([0, 0])
        rikeras.recompute_batch_norm(model, given)
        np.testing.assert_allclose(first.moving_mean, images[:9].mean((0, 1, 2)), rtol=1e-4)
    with pytest.raises(ValueError, match="no images"):
        rikeras.recompute_batch_norm(model, images[:0])


def test_feature_maps_come_before_and_after_relu_and_pooling():
    model, images = rikeras.build_baseline_model((8, 8, 1), 2), noise(2, 8, 8, 1)
    before = numpy_conv(images, model.get_layer("conv1").kernel.numpy())
    after = np.maximum(before, 0)
    pooled = after.reshape(2, 4, 2, 4, 2, -1).max(axis=(2, 4))
    for each in (model, rikeras.make_invariant(model)):
        maps = rikeras.feature_maps(each, images)
        assert list(maps)[:3] == ["conv1 before relu", "conv1", "pool1"] and len(maps) == 6
        for found, expected in zip(maps.values(), (before, after, pooled), strict=False):
            np.testing.assert_allclose(found, expected, atol=1e-5)
