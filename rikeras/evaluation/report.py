"""One HTML file that needs no network."""

import base64
import html
import io
import string
from collections.abc import Sequence
from importlib import resources
from typing import Any

import keras
import numpy as np
from matplotlib.figure import Figure

from rikeras.evaluation import plots
from rikeras.evaluation.pictures import Picture, turned_filters_picture
from rikeras.geometry.filters import filter_bases
from rikeras.layers import RotatedConv2D


def render_report(
    metrics: dict[str, Any],
    filters: np.ndarray | None,
    flags: str,
    pictures: Sequence[Picture] = (),
) -> str:
    """`metrics` is a run's `metrics.json`, and `filters` comes from `first_filters`."""
    counts, check = metrics["images"], metrics["invariance"]
    seconds = metrics["training_seconds"] + metrics.get("pretraining", {}).get("seconds", 0)
    if filters is not None:
        pictures = [turned_filters_picture(filters), *pictures]
    text = {
        "model": metrics["model"],
        "rotated": f"{metrics['accuracy_rotated']:.1%}",
        "upright": f"{metrics['accuracy_upright']:.1%}",
        "weights": f"{metrics['weights']:,}",
        "minutes": f"{seconds / 60:.1f}",
        "counts": f"Trained on {counts['train']:,} images, validated on {counts['validation']:,} "
        f"and tested on {counts['test']:,} others.",
        "classes": ", ".join(metrics["class_names"]),
        "verdict": f"The first layer that breaks the symmetry is {check['broken_at']}."
        if check["broken_at"]
        else "No layer breaks the symmetry.",
        "max_error": f"{check['max_error']:.1e}",
        "flags": flags,
    }
    template = (resources.files("rikeras.evaluation") / "report.html").read_text("utf-8")
    return string.Template(template).substitute(
        {key: html.escape(value) for key, value in text.items()},
        angle_rows="".join(
            f"<tr><td>{float(angle):g}°</td><td>{value:.1%}</td>"
            f"<td>{float(check['errors_by_angle'][angle]):.1e}</td></tr>"
            for angle, value in metrics["accuracy_by_angle"].items()
        ),
        polar=_data_url(plots.polar_accuracy(metrics["accuracy_by_angle"])),
        curves=_data_url(plots.training_curves(metrics["history"])),
        pictures="".join(
            f"<h2>{html.escape(title)}</h2>\n<p>{html.escape(about)}</p>\n"
            f'<img alt="{html.escape(title)}" src="{_data_url(figure)}">\n'
            for title, about, figure in pictures
        ),
    )


def first_filters(model: keras.Model, method: str, rotations: int) -> np.ndarray | None:
    """The first convolution's filters, (rotations, filters, size, size), if it has one.

    A stock convolution's are turned by `method`; ours have their own way and number of turns.
    """
    layer = next(layer for layer in model.layers if hasattr(layer, "kernel"))
    if isinstance(layer, RotatedConv2D):
        return np.mean(layer.turned_kernels(), axis=2).transpose(2, 3, 0, 1)[: layer.rotations]
    kernel = layer.kernel.numpy()
    if kernel.ndim != 4:
        return None
    size, _, _, filters = kernel.shape
    weights = kernel.mean(axis=2).reshape(-1, filters)
    return np.einsum("rhwb,bf->rfhw", filter_bases(method, size, rotations), weights)


def _data_url(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
