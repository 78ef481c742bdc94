import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from rikeras import (
    Downsample2D,
    FlattenFlows,
    Maxout,
    ResidualBlock,
    RIFRegularizer,
    RotatedConv2D,
    SpatialMean,
    TurnBack,
)
from rikeras.losses import rif_objective, rif_penalty
from tests.support import noise, numpy_conv, rot90


def test_maxout_over_orientations_and_over_runs_of_channels():
    maps = noise(2, 3, 3, 4, 6)
    np.testing.assert_array_equal(Maxout()(maps), maps.max(axis=3))
    runs = np.stack([maps[..., :3].max(axis=-1), maps[..., 3:].max(axis=-1)], axis=-1)
    np.testing.assert_array_equal(Maxout(pieces=3)(maps), runs)


@pytest.mark.parametrize(
    ("mode", "row", "expected"),
    [
        ("max", [1, 5, 2, 3], [5, 3]),
        ("average", [1, 5, 2, 3], [3, 2.5]),
        ("max", [-4, -8, -2, -6, -9], [-4, -2, -6]),
        ("average", [4, 8, 0, 4, 8], [5, 3, 7]),
        ("smooth", [0, 0, 8, 0, 0, 0], [1, 3, 0]),
        ("smooth", [16, 0, 0, 0, 0], [10, 1, 0]),
    ],
)
def test_downsampling_by_hand(mode, row, expected):
    outputs = Downsample2D(mode)(np.reshape(row, (1, 1, -1, 1)).astype("float32"))
    np.testing.assert_array_equal(np.ravel(outputs), expected)


@pytest.mark.parametrize("mode", ["max", "average", "smooth"])
@given(height=st.integers(1, 9), width=st.integers(1, 9))
def test_downsampling_turns_with_the_image(mode, height, width):
    layer, maps = Downsample2D(mode), noise(2, height, width, 4, 2)
    np.testing.assert_allclose(layer(rot90(maps)), rot90(layer(maps)), atol=1e-6)


@pytest.mark.parametrize(
    "layer",
    [
        Downsample2D("smooth"),
        RotatedConv2D(2, 4, 4, strides=2),
        SpatialMean(0.3),
        ResidualBlock(2, centred=True),
    ],
)
def test_sizes_known_only_at_run_time(layer):
    layer.build((None, None, None, 4, 2))
    traced = tf.function(layer, input_signature=[tf.TensorSpec((None, None, None, 4, 2))])
    for sides in [(6, 7), (5, 8)]:
        maps = noise(2, *sides, 4, 2)
        np.testing.assert_allclose(traced(maps), layer(maps), atol=1e-5)


def test_a_flow_turned_back_is_the_upright_filter_on_the_image_turned_back():
    conv, images = RotatedConv2D(2, 3, reflections=True), noise(2, 6, 6, 1)
    flows = np.asarray(TurnBack(reflections=True)(conv(images)))
    for turns in range(4):
        image = rot90(images, -turns)
        for index, seen in [(2 * turns, image), (8 + 2 * turns, image[:, :, ::-1])]:
            expected = numpy_conv(seen, conv.kernel.numpy())
            np.testing.assert_allclose(flows[:, :, :, index], expected, atol=1e-5)


def test_spatial_mean_with_and_without_a_round_window():
    maps = noise(2, 5, 8, 4, 3)
    down, right = np.indices((5, 8))
    window = np.exp(-((down - 2) ** 2 + (right - 3.5) ** 2) / (2 * 1.5**2))
    weighted = np.einsum("nhwrc,hw->nrc", maps, window / window.sum())
    np.testing.assert_allclose(SpatialMean(0.3)(maps)[:, 0, 0], weighted, atol=1e-6)
    np.testing.assert_allclose(SpatialMean()(maps)[:, 0, 0], maps.mean(axis=(1, 2)), atol=1e-6)


def test_a_centred_block_is_blind_to_the_corners():
    maps = noise(2, 9, 9, 4, 2)
    other_corners = maps.copy()
    other_corners[:, ::8, ::8] += 5
    for centred in (True, False):
        block = ResidualBlock(2, centred=centred)
        change = np.abs(block(maps) - block(other_corners))[:, 1:-1, 1:-1].max()
        assert (change == 0) == centred


def test_each_flow_is_flattened_like_an_image():
    maps = noise(2, 3, 4, 8, 5)
    np.testing.assert_array_equal(FlattenFlows()(maps)[:, 6], maps[:, :, :, 6].reshape(2, -1))


def test_regularizer_adds_its_loss_and_changes_nothing():
    features = noise(5, 8, 3)
    for normalize, loss in [(False, rif_objective(features) / 5), (True, rif_penalty(features))]:
        layer = RIFRegularizer(0.5, normalize)
        np.testing.assert_array_equal(layer(features), features)
        np.testing.assert_allclose(layer.losses, [0.5 * loss], rtol=1e-6)
