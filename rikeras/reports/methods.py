"""A paragraph for a paper's methods section, with its references."""

import platform
from collections.abc import Mapping
from importlib import metadata

from rikeras.base import __version__
from rikeras.base.types import Json
from rikeras.data.pipeline.scaling import PER_IMAGE
from rikeras.io.names import format_count, join_names

LIBRARIES = {"TensorFlow": "tensorflow", "Keras": "keras", "scikit-learn": "scikit-learn"}
BACKBONES = {"resnet18": "ResNet-18 (He et al., 2016)", "dinov2": "DINOv2 (Oquab et al., 2024)"}
REFERENCES = {
    "Abadi et al., 2016": "TensorFlow: a system for large-scale machine learning. OSDI.",
    "Cohen and Welling, 2016": "Group equivariant convolutional networks. ICML.",
    "He et al., 2016": "Deep residual learning for image recognition. CVPR.",
    "Oquab et al., 2024": "DINOv2: learning robust visual features without supervision. TMLR.",
    "Pedregosa et al., 2011": "Scikit-learn: machine learning in Python. JMLR 12.",
    "Ronneberger et al., 2015": "U-Net: convolutional networks for biomedical image "
    "segmentation. MICCAI.",
    "Roth et al., 2022": "Towards total recall in industrial anomaly detection. CVPR.",
    "Sawant, 2018": "Some studies for rotational invariance in convolutional neural networks. "
    "Thesis, Indian Statistical Institute.",
    "Schmidt et al., 2018": "Cell detection with star-convex polygons. MICCAI.",
}


def list_versions() -> dict[str, str]:
    libraries = {name: metadata.version(package) for name, package in LIBRARIES.items()}
    return {"rikeras": __version__, "Python": platform.python_version(), **libraries}


def write_methods(
    record: Mapping[str, Json], flags: Mapping[str, Json], model: str, result: str
) -> str:
    """`record` is metrics.json. `model` says what was fitted, and `result` how it scored."""
    versions, images = record["versions"], record["images"]
    sentences = [
        f"Images were analysed with rikeras {versions['rikeras']}, on Python {versions['Python']}, "
        f"TensorFlow {versions['TensorFlow']} (Abadi et al., 2016), Keras {versions['Keras']} and "
        f"scikit-learn {versions['scikit-learn']} (Pedregosa et al., 2011).",
        f"The model was {model}.",
    ]
    if record["licences"]:
        names = " and ".join(BACKBONES[name] for name in record["licences"])
        sentences.append(f"Its pretrained weights were those of {names}.")
    seen = "at full resolution"
    if None not in (shape := record["image_shape"]):
        seen = f"at {shape[0]}×{shape[1]} pixels"
    if flags["channels"]:
        seen += f", in the channels {join_names(flags['channels'].split(','))}"
    learnt = format_count(images["train"], "image")
    fitted = f"It was fitted to {learnt} {seen}, with seed {flags['seed']}"
    if record["history"]:
        fitted += (
            f", for {format_count(len(record['history']), 'epoch')} "
            f"with the {flags['optimizer']} optimizer, "
            f"a peak learning rate of {flags['learning_rate']:g} "
            f"and batches of {flags['batch_size']}"
        )
    sentences.append(f"{fitted}.")
    if flags["scaling"] == PER_IMAGE:
        sentences.append("Each channel of each image was standardised by itself.")
    if (exposure := flags["augment_exposure"] or 1) > 1:
        sentences.append(f"Exposure was varied by up to a factor of {exposure:g} in training.")
    if images["validation"]:
        sentences.append(f"Validation used {format_count(images['validation'], 'more image')}.")
    if result:
        how = f"Each of {record['scored']['upright']:,} images was scored in cross-validation"
        if held_out := record.get("held_out"):
            parts = f"{held_out['count']:,} held-out {held_out['kind']}"
            how = f"It was scored on {parts} of the same images"
        elif images["test"]:
            how = f"It was tested on {format_count(record['scored']['upright'], 'held-out image')}"
        if (groups := len(record["by_group"])) == 1:
            how += ", from one group, to which the model was not fitted"
        elif groups:
            how += f", from {groups:,} groups, none of which was scored by a model fitted to it"
        sentences.append(f"{how}, with {result}.")
    return " ".join(sentences)


def list_references(text: str) -> list[str]:
    return [f"{key}. {rest}" for key, rest in REFERENCES.items() if key in text]
