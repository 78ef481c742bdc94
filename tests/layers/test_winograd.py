import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from rikeras import GroupConv3D
from rikeras.layers import winograd
from tests.support import noise
from tests.volumes import compose, find_orientation_order, numpy_conv3d


@given(st.integers(1, 13), st.integers(1, 4))
def test_it_equals_the_convolution_at_any_depth(depth, height):
    volumes, kernel = noise(2, depth, height, 3, 2), noise(3, 3, 3, 2, 3, seed=1) / 7
    actual = winograd.convolve_volumes(tf.constant(volumes), tf.constant(kernel))
    np.testing.assert_allclose(actual, numpy_conv3d(volumes, kernel), atol=1e-5)


def test_a_layer_that_uses_it_is_still_exact():
    layer, maps = GroupConv3D(3, 3), noise(2, 4, 7, 9, 24, 3).clip(0)
    upright, moves = np.asarray(layer(maps)), find_orientation_order()
    assert winograd.suits_volumes(maps, np.zeros((3, 3, 3, 72, 72)))
    for move, order in zip(moves, compose(moves), strict=True):
        moved = np.asarray(layer(move(maps)[..., np.argsort(order), :]))
        np.testing.assert_allclose(moved[..., order, :], move(upright), atol=1e-5 * upright.max())


@given(st.integers(1, 21), st.integers(1, 21))
def test_it_equals_the_convolution_of_images_of_any_size(height, width):
    images, kernel = noise(2, height, width, 2), noise(3, 3, 2, 3, seed=1) / 4
    transformed = winograd.transform_kernel(kernel, (height, width))
    padded = np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    expected = np.einsum("nyxihw,hwio->nyxo", windows, kernel)
    actual = winograd.convolve_images(tf.constant(images), transformed)
    np.testing.assert_allclose(actual, expected, atol=5e-5)
