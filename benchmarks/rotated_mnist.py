"""Regenerates rotated MNIST: 12,000 training and 50,000 other digits, each turned once."""

import argparse

import numpy as np

from rikeras.turning import turn_images

TRAIN, TEST = 12_000, 50_000


def turned_at_random(images, rng):
    parts = np.array_split(images[..., None].astype("float32"), 50)
    turned = [turn_images(part, rng.uniform(0, 360, len(part)), fill="zero") for part in parts]
    return np.concatenate(turned)[..., 0].round().astype("uint8")


def regenerate(source, destination):
    mnist, rng = np.load(source), np.random.default_rng(0)
    rows = rng.permutation(70_000)[: TRAIN + TEST]
    images = turned_at_random(np.concatenate([mnist["x_train"], mnist["x_test"]])[rows], rng)
    labels = np.concatenate([mnist["y_train"], mnist["y_test"]])[rows]
    np.savez(
        destination,
        x_train=images[:TRAIN],
        y_train=labels[:TRAIN],
        x_test=images[TRAIN:],
        y_test=labels[TRAIN:],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="mnist.npz")
    parser.add_argument("--output", required=True, help="the .npz file to write")
    arguments = parser.parse_args()
    regenerate(arguments.data, arguments.output)
