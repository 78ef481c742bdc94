"""What was found in the data, said before any training."""

import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from rikeras.data.parts import Part
from rikeras.data.reading.formats import COUNT_PEAK, FRACTION_PEAK
from rikeras.data.sources.names import left_out_lines, listed, readable
from rikeras.data.store import band_range, chunks
from rikeras.tasks.dataset import Dataset

KINDS_NAMED, IMAGES_SAMPLED = 6, 200
USUAL_MARKERS = (-999, -9999, -32767, -32768, -99999)
FAR_OUTSIDE = 4  # Times the pixels' range.
PART_TITLES = {"train": "training"}


def describe_data(splits: Dataset, warnings: Iterable[str]) -> str:
    loader, form = splits.loader, splits.format
    lines = [*dict.fromkeys(map(readable, loader.found.notes)), *splits.task.describe(splits.parts)]
    if kinds := Counter(_kind(each[:3], each.dtype) for each in loader.kinds.elements()):
        usual = kinds.most_common(KINDS_NAMED)
        rest = kinds.total() - sum(count for _, count in usual)
        counts = ", ".join(f"{count:,} of {kind}" for kind, count in usual)
        lines.append(f"Files: {counts}" + (f" and {rest:,} of other kinds" if rest else ""))
    marked = sum(count for each, count in loader.kinds.items() if each.has_marker)
    if marked and splits.task.is_dense:
        lines.append(f"Of those, {marked:,} declare a no-data value. Such pixels are not learnt.")
    elif marked and loader.reader.no_data is None:
        lines.append(
            f"Of those, {marked:,} declare a no-data value. Such pixels take the mean of their "
            "band in that image, unless --no_data gives another value."
        )
    change = "; they are resized, and --image_size sets that" if form.resizes else ""
    lines.append(
        f"The model sees images of {_kind((x or 'any' for x in form.shape), form.dtype)}{change}."
    )
    if splits.parts["train"].groups is not None:
        groups = ", ".join(f"{len(set(p.groups)):,} {name}" for name, p in splits.parts.items())  # type: ignore[arg-type]
        lines.append(f"Each group stays in one part: {groups}.")
    every = [part.copies for part in splits.parts.values() if part.copies is not None]
    if every and (extra := sum(map(len, every)) - len(set(np.concatenate(every)))):
        lines.append(f"Copies of other images, perhaps turned or resized: {extra:,}.")
    return "\n".join([*lines, *left_out_lines(loader.left_out), *warnings])


def data_warnings(splits: Dataset) -> list[str]:
    """Reasons not to take the test figures at face value."""
    warnings = [*splits.loader.found.warnings, *splits.task.warnings(splits.parts)]
    return [
        *map(readable, warnings + _copies(splits) + _odd_values(splits) + _outlying_fill(splits))
    ]


def _copies(splits: Dataset) -> list[str]:
    """By their pixels, so a copy in another file format counts."""

    def identities(part: Part) -> list[Any]:
        if splits.task.is_dense:
            return [*map(splits.checksums.get, part.files)]
        return digests(part) if part.copies is None else part.copies.tolist()

    found = {name: identities(part) for name, part in splits.parts.items()}
    noun, warnings = "files" if splits.parts["train"].files else "images", []
    for first, second in itertools.combinations(found, 2):
        known = set(found[first])
        if copies := sum(each in known for each in found[second]):
            harm = "flatters the score" if second == "test" else "favours an overfitted epoch"
            original = f"{PART_TITLES.get(first, first)} {noun}"
            warnings.append(
                f"Of the {second} {noun}, {copies:,} are copies of {original}, which {harm}."
                + " 'rikeras review' lists them, turned ones too."
                * (splits.train.copies is not None)
            )
    if splits.task.is_dense:
        return warnings
    places: dict[bytes, dict[bytes, str]] = defaultdict(dict)  # An image -> a label -> where.
    for name, part in splits.parts.items():
        names = part.files or [f"{name} image {row}" for row in range(len(part))]
        for digest, label, where in zip(digests(part), digests(part, "labels"), names, strict=True):
            places[digest].setdefault(label, where)
    if torn := [" and ".join([*each.values()][:2]) for each in places.values() if len(each) > 1]:
        warnings.append(
            f"Copies of one image have different labels, so one is wrong: {listed(torn, 3)}."
        )
    return warnings


def digests(part: Part, field: str = "images") -> list[bytes]:
    rows = (row for chunk in chunks(getattr(part, field)) for row in chunk)
    return [hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in rows]


def _odd_values(splits: Dataset) -> list[str]:
    if splits.format.dtype != "float32":
        return []
    images = np.asarray(splits.train.sample(IMAGES_SAMPLED).images)
    if (low := images.min()) in USUAL_MARKERS and low != splits.loader.reader.no_data:
        return [
            f"Some pixels are {low:g}, which usually means no data, but their files do not say "
            "so. They will drown the others; declare the value, or replace it."
        ]
    peaks = images.max(axis=(1, 2, 3))
    small, large = np.mean((peaks > 0) & (peaks <= FRACTION_PEAK)), np.mean(peaks > COUNT_PEAK)
    if min(small, large) > 0.05 and small + large > 0.95:
        return ["Some images lie within 0 to 1 and others pass 100; were they all scaled alike?"]
    return []


def _outlying_fill(splits: Dataset) -> list[str]:
    if (fill := splits.loader.reader.no_data) is None:
        return []
    low, high = np.min(ends := band_range(splits.train.images, fill)), np.max(ends)
    is_far = max(low - fill, fill - high) > FAR_OUTSIDE * (high - low)
    if not (is_far and any((chunk == fill).any() for chunk in chunks(splits.train.images))):
        return []
    return [
        f"--no_data={fill:g} puts that value in place of missing pixels, and it will drown the "
        f"others, which lie from {low:g} to {high:g}. Give a value within that range."
    ]


def _kind(shape: Iterable[object], dtype: str) -> str:
    return f"{'×'.join(map(str, shape))} {dtype}"
