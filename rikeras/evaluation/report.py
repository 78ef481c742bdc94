"""One HTML file that needs no network."""

import html
import io
import string
from collections.abc import Sequence
from importlib import resources
from typing import Any

import keras
import numpy as np
from matplotlib.figure import Figure

from rikeras.data.sources.listing import readable
from rikeras.evaluation import markup, plots
from rikeras.evaluation.classes import interval_95
from rikeras.evaluation.pictures import Picture, turned_filters_picture
from rikeras.evaluation.tracing import every_layer
from rikeras.geometry.filters import filter_bases
from rikeras.layers import RotatedConv2D

FILES_LISTED = 200


def render_report(
    metrics: dict[str, Any],
    filters: np.ndarray | None,
    flags: str,
    pictures: Sequence[Picture] = (),
    mistakes: str = "",
) -> str:
    """Takes a run's `metrics.json`, `first_filters` and `markup.mistakes_gallery`."""
    counts, check = metrics["images"], metrics["invariance"]
    seconds = metrics["training_seconds"] + metrics.get("pretraining", {}).get("seconds", 0)
    if filters is not None:
        pictures = [turned_filters_picture(filters), *pictures]
    low, high = interval_95(metrics["accuracy_upright"], counts["test"])
    epochs, kept = len(metrics["history"]), metrics["kept_epoch"]
    text = {
        "interval": f"{low:.1%} to {high:.1%}",
        "kept": f"The model has the weights of epoch {kept} of {epochs}"
        + (", which scored best on validation." if "val_score" in metrics["history"][0] else "."),
        "format": f"{'×'.join(map(str, metrics['image_shape']))} {metrics['pixel_type']}",
        "model": metrics["model"],
        "rotated": f"{metrics['accuracy_rotated']:.1%}",
        "upright": f"{metrics['accuracy_upright']:.1%}",
        "weights": f"{metrics['weights']:,}",
        "minutes": f"{seconds / 60:.1f}",
        "counts": f"Trained on {counts['train']:,} images, validated on {counts['validation']:,} "
        f"and tested on {counts['test']:,} others.",
        "centre": f"From the centre crop alone, {metrics['accuracy_centre_crop']:.1%} are correct."
        if "accuracy_centre_crop" in metrics
        else "",
        "verdict": f"The first layer that breaks the symmetry is {check['broken_at']}."
        if check["broken_at"]
        else "No layer breaks the symmetry.",
        "max_error": f"{check['max_error']:.1e}",
        "flags": readable(flags),
    }
    template = (resources.files("rikeras.evaluation") / "report.html").read_text("utf-8")
    return string.Template(template).substitute(
        {key: html.escape(value) for key, value in text.items()},
        warnings=markup.paragraphs(metrics["warnings"], "warning"),
        angles=markup.table(
            ("Angle", "Correct", "Largest change"),
            (
                (f"{angle}°", f"{value:.1%}", f"{check['errors_by_angle'][angle]:.1e}")
                for angle, value in metrics["accuracy_by_angle"].items()
            ),
        ),
        classes=markup.class_table(metrics["by_class"]),
        confusions=markup.confusion_matrix(metrics["by_class"]),
        mistakes=mistakes,
        polar=_data_url(plots.polar_accuracy(metrics["accuracy_by_angle"])),
        curves=_data_url(plots.training_curves(metrics["history"], kept)),
        candidates=_candidates(metrics.get("candidates", ())),
        pictures="".join(map(_section, pictures)),
        left_out=_left_out(metrics["left_out"]),
    )


def _section(picture: Picture) -> str:
    title = html.escape(picture.title)
    key = " ".join(
        f'<span><i style="color: {colour}">●</i> {html.escape(name)}</span>'
        for colour, name in picture.key
    )
    return (
        f"<h2>{title}</h2>\n{markup.paragraphs([picture.about])}"
        f'<img alt="{title}" src="{_data_url(picture.figure)}">\n<div class="key">{key}</div>\n'
    )


def _candidates(results: Sequence[dict[str, Any]]) -> str:
    if not results:
        return ""
    rows = (
        (
            *map(str, each["settings"].values()),
            "diverged" if each["val_score"] is None else f"{each['val_score']:.1%}",
            "chosen" if each["chosen"] else "",
        )
        for each in results
    )
    about = "The best was trained again, on the training and validation images together."
    table = markup.table((*results[0]["settings"], "Validation", ""), rows, "words")
    return f"<h2>Settings tried</h2>\n{markup.paragraphs([about])}{table}"


def _left_out(reasons: dict[str, str]) -> str:
    if not reasons:
        return ""
    rows = [(readable(name), reason) for name, reason in reasons.items()]
    more = [f"All {len(rows):,} are in metrics.json."] if len(rows) > FILES_LISTED else []
    table = markup.table(("File", "Reason"), rows[:FILES_LISTED], "words")
    return f"<h2>Left out</h2>\n{table}{markup.paragraphs(more)}"


def first_filters(model: keras.Model, method: str, rotations: int) -> np.ndarray | None:
    """The first convolution's filters, (rotations, filters, size, size), if it has one.

    A stock convolution's are turned by `method`; ours have their own way and number of turns.
    """
    layer = next(layer for layer in every_layer(model) if hasattr(layer, "kernel"))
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
    return markup.png_url(png)
