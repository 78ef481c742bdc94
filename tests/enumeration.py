"""Tiny RBMs, and their exact distributions from listing every state."""

import itertools

import numpy as np
from scipy.special import logsumexp

from rikeras import ConvRBMLayer, RBMLayer
from tests.support import noise, numpy_conv


def all_bits(*shape):
    states = itertools.product((0.0, 1.0), repeat=int(np.prod(shape)))
    return np.array(list(states), "float32").reshape(-1, *shape)


def randomised(rbm, shape, scale=1.0, seed=0):
    rbm.build((None, *shape))
    for index, weight in enumerate(rbm.trainable_weights):
        weight.assign(scale * noise(*weight.shape, seed=3 * seed + index))
    return rbm


class Enumerated:
    """Every visible and hidden state of a small binary RBM, dense or convolutional."""

    def __init__(self, kind, **options):
        if kind == "dense":
            self.visible, self.hidden = all_bits(4), all_bits(3)
            self.rbm = randomised(RBMLayer(3, seed=0, **options), (4,))
            return
        # Each filter has one whole block of 2×2, and one that the edge cuts to 2×1.
        self.visible, hidden = all_bits(2, 3, 1), all_bits(2, 3, 2)
        on = np.stack([hidden[:, :, :2].sum(axis=(1, 2)), hidden[:, :, 2].sum(axis=1)])
        self.hidden = hidden[(on <= 1).all(axis=(0, 2))]
        self.rbm = randomised(
            ConvRBMLayer(2, 3, 2, sparsity_weight=0, seed=0, **options), (2, 3, 1)
        )

    def minus_energies(self, weights=None):
        """(visible states, hidden states)."""
        kernel, hidden_bias, visible_bias = weights or self.weights()
        inputs = self.visible @ kernel if kernel.ndim == 2 else numpy_conv(self.visible, kernel)
        inputs, own = (
            x.reshape(len(x), -1) for x in (inputs + hidden_bias, self.visible * visible_bias)
        )
        return inputs @ self.hidden.reshape(len(self.hidden), -1).T + own.sum(axis=1)[:, None]

    def weights(self):
        return [weight.numpy().astype("float64") for weight in self.rbm.trainable_weights]

    def log_probabilities(self, weights=None):
        joint = self.minus_energies(weights)
        return logsumexp(joint, axis=1) - logsumexp(joint)

    def likelihood_gradient(self, rows):
        """Of the mean log-likelihood of those visible states, by central differences."""
        weights, slopes = self.weights(), []
        for weight in weights:
            for index in np.ndindex(weight.shape):
                weight[index] += 1e-4
                above = self.log_probabilities(weights)[rows].mean()
                weight[index] -= 2e-4
                slopes.append((above - self.log_probabilities(weights)[rows].mean()) / 2e-4)
                weight[index] += 1e-4
        return np.array(slopes)

    def frequencies(self, samples):
        bits = np.reshape(samples, (len(samples), -1)).astype(int)
        rows = bits @ 2 ** np.arange(bits.shape[1])[::-1]
        return np.bincount(rows, minlength=len(self.visible)) / len(rows)
