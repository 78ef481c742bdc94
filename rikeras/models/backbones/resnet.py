"""Residual networks (He, Zhang, Ren and Sun, 2016), in stock Keras layers."""

import os
from collections.abc import Sequence

import keras
import numpy as np
from keras import layers

from rikeras.base.arguments import InputError, Tensor, whole_number
from rikeras.layers.residual import stock_batch_norm
from rikeras.models.backbones import imagenet
from rikeras.models.common import class_probabilities, classifier, compile_classifier, image_input


def build_resnet34(
    input_shape: Sequence[int | None] = (224, 224, 3), num_classes: int = 1000
) -> keras.Model:
    """The handout's ResNet-34, compiled and untrained. Height and width may be None."""
    return classifier(resnet34_trunk(input_shape), num_classes)


def resnet34_trunk(input_shape: Sequence[int | None]) -> keras.Model:
    images = image_input(input_shape, any_size=True)
    return keras.Model(images, _features(images, (3, 4, 6, 3)), name="resnet34")


def build_pretrained_model(
    input_shape: Sequence[int | None] = (224, 224, 3),
    num_classes: int = imagenet.CLASSES,
    *,
    weights: str | os.PathLike[str] | None = None,
    min_side: int = 0,
) -> keras.Model:
    """A compiled ResNet-18 with ImageNet's weights. It is not invariant: see `make_invariant`.

    Args:
        input_shape: With other than three channels, each gets the mean of the colour filters.
        num_classes: Any number but 1,000 gets a new last layer.
        weights: A copy of the weights file. By default it is downloaded once, from Hugging Face.
        min_side: Images whose longer side is less are enlarged to it, inside the model.
    """
    x = images = image_input(input_shape, any_size=True)
    *sides, channels = images.shape[1:]
    if whole_number("min_side", min_side, minimum=0) and None in sides:
        raise InputError(f"min_side needs a known height and width, not {input_shape}.")
    mean, deviation = (
        np.array(each) if channels == 3 else np.mean(each)
        for each in (imagenet.MEAN, imagenet.DEVIATION)
    )
    scale, offset = (1 / deviation).tolist(), (-mean / deviation).tolist()
    x = layers.Rescaling(scale, offset, name="imagenet_scaling")(x)
    if min_side and max(sides) < min_side:
        height, width = (round(side * min_side / max(sides)) for side in sides)
        x = layers.Resizing(height, width, name="enlarging")(x)
    # From zeros, the new layer's first errors do not disturb the features.
    last = class_probabilities(num_classes, kernel_initializer="zeros")
    model = keras.Model(images, last(_features(x, (2, 2, 2, 2))), name="resnet18")
    imagenet.load_into(model, weights)
    return compile_classifier(model, keras.optimizers.Adam(imagenet.LEARNING_RATE))


def _features(images: Tensor, blocks: Sequence[int]) -> Tensor:
    """Layers carry PyTorch's names for them, with _ for its dots."""
    x = layers.ReLU(name="relu1")(_convolve(images, 64, 7, 2, "conv1", "bn1"))
    x = layers.MaxPooling2D(3, 2, name="pool1")(layers.ZeroPadding2D(1, name="pool1_pad")(x))
    for stage, count in enumerate(blocks):
        for block in range(count):
            strides = 2 if stage and not block else 1
            x = _block(x, 64 * 2**stage, strides, f"layer{stage + 1}_{block}")
    return layers.GlobalAveragePooling2D(name="mean")(x)


def _block(shortcut: Tensor, filters: int, strides: int, name: str) -> Tensor:
    x = _convolve(shortcut, filters, 3, strides, f"{name}_conv1", f"{name}_bn1")
    x = layers.ReLU(name=f"{name}_relu1")(x)
    x = _convolve(x, filters, 3, 1, f"{name}_conv2", f"{name}_bn2")
    if strides > 1:
        names = f"{name}_downsample_0", f"{name}_downsample_1"
        shortcut = _convolve(shortcut, filters, 1, strides, *names)
    return layers.ReLU(name=f"{name}_relu2")(layers.Add(name=f"{name}_add")([x, shortcut]))


def _convolve(x: Tensor, filters: int, size: int, strides: int, name: str, norm: str) -> Tensor:
    padding = "same"
    if strides > 1 and size > 1:  # "same" would pad an even side at one end only.
        x, padding = layers.ZeroPadding2D(size // 2, name=f"{name}_pad")(x), "valid"
    x = layers.Conv2D(
        filters, size, strides, padding, use_bias=False, kernel_initializer="he_normal", name=name
    )(x)
    return stock_batch_norm(epsilon=1e-5, name=norm)(x)
