"""Fetches timm's ImageNet ResNet-18 (Wightman, Touvron and Jégou, 2021), and loads it into ours."""

import importlib.util
import os

import keras
import numpy as np

from rikeras.base.arguments import InputError

REPOSITORY, FILE = "timm/resnet18.a1_in1k", "model.safetensors"
CLASSES, MEAN, DEVIATION = 1000, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
LEARNING_RATE = 1e-3
_NORM_WEIGHTS = ("weight", "bias", "running_mean", "running_var")


def load_into(model: keras.Model, path: str | os.PathLike[str] | None) -> None:
    if not all(map(importlib.util.find_spec, ("huggingface_hub", "safetensors"))):
        raise InputError("Pretrained weights need an extra: pip install 'rikeras[pretrained]'.")
    import safetensors.numpy

    path = path or _download()
    try:
        arrays = {k.replace(".", "_"): v for k, v in safetensors.numpy.load_file(path).items()}
        if "layer1_2_conv1_weight" in arrays:
            raise ValueError("its network is deeper")
        for layer in model.layers:
            if weights := _weights_of(layer, arrays):
                layer.set_weights(weights)
    except (OSError, safetensors.SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{path} is not the {FILE} of {REPOSITORY}: {error}.") from error


def _weights_of(layer: keras.Layer, arrays: dict[str, np.ndarray]) -> list[np.ndarray]:
    if isinstance(layer, keras.layers.BatchNormalization):
        return [arrays[f"{layer.name}_{name}"] for name in _NORM_WEIGHTS]
    if isinstance(layer, keras.layers.Conv2D):
        kernel = arrays[f"{layer.name}_weight"].transpose(2, 3, 1, 0)
        channels = layer.kernel.shape[2]
        if layer.name == "conv1" and channels != 3:
            kernel = np.repeat(kernel.sum(axis=2, keepdims=True) / channels, channels, axis=2)
        return [kernel]
    if isinstance(layer, keras.layers.Dense) and layer.units == CLASSES:
        return [arrays["fc_weight"].T, arrays["fc_bias"]]
    return []


def _download() -> str:
    import huggingface_hub

    try:
        return huggingface_hub.hf_hub_download(REPOSITORY, FILE)
    except Exception as error:  # Those of its HTTP library, such as a proxy's, are no OSErrors.
        cause = str(error).strip().partition("\n")[0].rstrip(".")[:150] or type(error).__name__
        raise InputError(
            f"The pretrained weights could not be downloaded ({cause}). On another computer, fetch "
            f"https://huggingface.co/{REPOSITORY}/resolve/main/{FILE} (47 MB). Copy it to any "
            "folder here, and give its path as --pretrained_weights, or as weights= in Python."
        ) from error
