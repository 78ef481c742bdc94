"""Fetches pretrained weights from their makers' Hugging Face repositories, at pinned revisions."""

import os
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rikeras.base.arguments import InputError

FILE = "model.safetensors"
SECONDS_TO_ANSWER = 5
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, which both expect.
Arrays = dict[str, np.ndarray]
Place = str | os.PathLike[str] | None


class Source(NamedTuple):
    """A file is known by one `array` with its `shape`, and by lacking a `deeper` network's."""

    repository: str
    revision: str
    megabytes: int
    array: str
    shape: list[int]
    deeper: str


SOURCES = {
    "dinov2": Source(
        *("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", 88),
        *("encoder.layer.11.mlp.fc2.weight", [384, 1536], "encoder.layer.12.mlp.fc2.weight"),
    ),
    "resnet18": Source(
        *("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf", 47),
        *("layer4.1.conv2.weight", [512, 512, 3, 3], "layer1.2.conv1.weight"),
    ),
}


class NoWeights(InputError):
    """They are not on this machine, and cannot be fetched."""

    def __init__(self, source: Source, cause: str) -> None:
        super().__init__(
            f"The pretrained weights could not be downloaded ({cause}). On another computer, fetch "
            f"https://huggingface.co/{source.repository}/resolve/{source.revision}/{FILE} "
            f"({source.megabytes} MB). Copy it to any folder here, and give its path as "
            "--pretrained_weights, or as weights= in Python."
        )


def read_weights(name: str, place: Place = None) -> Arrays:
    import safetensors.numpy

    return safetensors.numpy.load_file(find_weights([name], place)[name])


def find_weights(names: list[str], place: Place = None) -> dict[str, Path]:
    """The files of those backbones that can be had: at least one. `place` is a file or a folder."""
    if place is None:
        return _downloaded(names)
    files = sorted(Path(place).rglob("*.safetensors")) if os.path.isdir(place) else [Path(place)]
    if found := {name: file for name in names for file in files if _holds(file, SOURCES[name])}:
        return found
    wanted = " or ".join(SOURCES[name].repository for name in names)
    raise InputError(f"{place} is not the {FILE} of {wanted}, or a folder that holds it.")


def _holds(file: Path, source: Source) -> bool:
    import safetensors

    try:
        with safetensors.safe_open(file, "numpy") as arrays:
            shape = arrays.get_slice(source.array).get_shape()
            return shape == source.shape and source.deeper not in {*arrays.keys()}
    except (OSError, safetensors.SafetensorError):
        return False


def _downloaded(names: list[str]) -> dict[str, Path]:
    import huggingface_hub as hub

    found, failure = {}, None
    for name in names:
        repository, revision, *_ = source = SOURCES[name]
        path = hub.try_to_load_from_cache(repository, FILE, revision=revision)
        try:
            if not isinstance(path, str) and not failure:
                # With no network this fails at once, where the download would go on retrying.
                address = hub.hf_hub_url(repository, FILE, revision=revision)
                hub.get_hf_file_metadata(address, timeout=SECONDS_TO_ANSWER)
                path = hub.hf_hub_download(repository, FILE, revision=revision)
        except Exception as error:  # Those of its HTTP library, such as a proxy's, are no OSErrors.
            cause = str(error).strip().partition("\n")[0].rstrip(".")[:150]
            failure = NoWeights(source, cause or type(error).__name__)
        if isinstance(path, str):
            found[name] = Path(path)
    if failure and not found:
        raise failure
    if failure:
        warnings.warn(f"Only {', '.join(found)} can be used. {failure}", stacklevel=1)
    return found
