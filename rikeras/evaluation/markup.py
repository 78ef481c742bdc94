"""The report's tables and its gallery of mistakes. Names are HTML text, so any script shows."""

import base64
import html
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from rikeras.data.parts import Part
from rikeras.data.sources.listing import readable
from rikeras.evaluation.classes import confident_mistakes, percent

MAX_MATRIX_CLASSES, ROOMY_MATRIX_CLASSES, CONFUSIONS_LISTED = 100, 15, 50
MISTAKES_SHOWN, THUMBNAIL_SIDE = 12, 256
DISPLAY_QUANTILES = (0.001, 0.999)

ByClass = Mapping[str, Mapping[str, Any]]


def paragraphs(texts: Iterable[str], kind: str = "") -> str:
    return "".join(f'<p class="{kind}">{html.escape(text)}</p>\n' for text in texts)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "") -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells) + "</tr>\n"

    body = "".join(row("td", cells) for cells in rows)
    return f'<table class="{kind}">{row("th", header)}{body}</table>'


def class_table(by_class: ByClass) -> str:
    rows = (
        (name, f"{each['images']:,}", percent(each["precision"]), percent(each["recall"]))
        for name, each in by_class.items()
    )
    return table(("Class", "Test images", "Precision", "Recall"), rows, "named")


def confusion_matrix(by_class: ByClass) -> str:
    if len(by_class) > MAX_MATRIX_CLASSES:
        return _commonest_confusions(by_class)

    def heading(name: str) -> str:
        return f'<th title="{html.escape(name)}"><div>{html.escape(name)}</div></th>'

    def cell(name: str, answer: str) -> str:
        if not (count := by_class[name]["predicted_as"].get(answer)):
            return "<td></td>"
        colour = "70 150 230" if answer == name else "240 110 60"
        opacity = 0.2 + 0.7 * count / by_class[name]["images"]
        title = html.escape(f"{name}, taken for {answer}")
        return f'<td title="{title}" style="background: rgb({colour} / {opacity:.2f})">{count}</td>'

    rows = "".join(
        f"<tr>{heading(name)}{''.join(cell(name, answer) for answer in by_class)}</tr>\n"
        for name in by_class
    )
    size = "roomy" if len(by_class) <= ROOMY_MATRIX_CLASSES else "tight"
    return (
        "<p>Each row is a label, and each column is the model's answer.</p>\n"
        f'<div class="scroll"><table class="matrix {size}">'
        f"<thead><tr><td></td>{''.join(map(heading, by_class))}</tr></thead>\n{rows}</table></div>"
    )


def _commonest_confusions(by_class: ByClass) -> str:
    pairs = [
        (name, answer, count)
        for name, each in by_class.items()
        for answer, count in each["predicted_as"].items()
        if answer != name
    ]
    pairs = sorted(pairs, key=lambda pair: -pair[2])[:CONFUSIONS_LISTED]
    return paragraphs(["With this many classes, only the commonest mistakes are shown."]) + table(
        ("Label", "Answer", "Images"), ((a, b, f"{n:,}") for a, b, n in pairs), "words"
    )


def mistakes_gallery(part: Part, probabilities: np.ndarray, class_names: Sequence[str]) -> str:
    rows = confident_mistakes(part.labels, probabilities, MISTAKES_SHOWN)
    if not len(rows):
        return paragraphs(["The model made no mistake on the test images as they are."])
    figures = []
    for row, picture in zip(rows, _viewable(part.images[rows]), strict=True):
        answer, label = class_names[probabilities[row].argmax()], class_names[part.labels[row]]
        path = f"test image {row}" if part.paths is None else readable(part.paths[row])
        name = html.escape(Path(path).name)
        figures.append(
            f'<figure title="{html.escape(path)}"><img alt="{name}" src="{_thumbnail(picture)}">'
            f"<figcaption><b>{html.escape(answer)}</b> ({probabilities[row].max():.0%})<br>"
            f"labelled {html.escape(label)}<br><small>{name}</small></figcaption></figure>\n"
        )
    return (
        "<p>The wrong answers of which the model was surest, in bold. Check their labels first."
        f'</p>\n<div class="gallery">{"".join(figures)}</div>'
    )


def png_url(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def _viewable(images: np.ndarray) -> np.ndarray:
    """8-bit grey or RGB. Deeper pixels are stretched, or 12 bits in 16 would look black."""
    shown = images if images.shape[-1] == 3 else images.mean(axis=-1)
    if images.dtype != np.uint8:
        low, high = np.quantile(shown, DISPLAY_QUANTILES)
        shown = np.clip((shown - low) / ((high - low) or 1), 0, 1) * 255
    return shown.astype(np.uint8)


def _thumbnail(pixels: np.ndarray) -> str:
    image, png = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    image.save(png, "png")
    return png_url(png)
