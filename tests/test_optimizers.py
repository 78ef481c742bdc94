import keras
import numpy as np

from rikeras.optimizers import FilterMuon
from tests.support import noise


def test_a_kernel_moves_along_the_orthogonal_factor_of_its_gradient():
    kernel, bias = (
        keras.Variable(np.zeros((3, 8, 2, 4), "float32")),
        keras.Variable(np.zeros(4, "float32")),
    )
    gradients = [noise(3, 8, 2, 4) * np.float32([1, 3, 10, 30]), np.float32([1, -3, 10, -30])]
    FilterMuon(0.1).apply([keras.ops.array(g) for g in gradients], [kernel, bias])
    left, _, right = np.linalg.svd(gradients[0].reshape(48, 4), full_matrices=False)
    along = left.T @ -kernel.numpy().reshape(48, 4) @ right.T / (0.1 * 0.2 * 48**0.5)
    np.testing.assert_allclose(along, np.eye(4), atol=0.35)  # Newton-Schulz stops early by design.
    np.testing.assert_allclose(
        bias.numpy(), [-0.1, 0.1, -0.1, 0.1], rtol=1e-3
    )  # Adam's first step.


def test_an_excluded_kernel_takes_adams_step():
    kernel, gradient = keras.Variable(np.zeros((3, 2, 4), "float32"), name="stem"), noise(3, 2, 4)
    FilterMuon(0.1, exclude_layers=["stem"]).apply([keras.ops.array(gradient)], [kernel])
    np.testing.assert_allclose(kernel.numpy(), -0.1 * np.sign(gradient), rtol=1e-2)
