"""Numbers the classes, and holds out the parts that a source lacks."""

import dataclasses

import numpy as np

from rikeras.arguments import InputError
from rikeras.data.parts import Part


@dataclasses.dataclass(frozen=True)
class Splits:
    """Three disjoint parts whose labels index `class_names`. Validation may be empty."""

    train: Part
    validation: Part
    test: Part
    class_names: list[str]


def hold_out(part: Part, fraction: float, seed: int) -> tuple[Part, Part]:
    """(kept, held out), stratified. Every class keeps at least one image."""
    rng = np.random.default_rng(seed)
    place_in_class = np.empty(len(part))
    for label in np.unique(part.labels):
        rows = np.flatnonzero(part.labels == label)
        place_in_class[rng.permutation(rows)] = np.arange(1, len(rows) + 1) / len(rows)
    first = np.argsort(place_in_class, kind="stable")[: round(fraction * len(part))]
    held = np.zeros(len(part), bool)
    held[first] = place_in_class[first] < 1
    return part.select(~held), part.select(held)


def make_splits(
    parts: dict[str, Part],
    *,
    seed: int = 0,
    validation_fraction: float = 0.1,
    test_fraction: float = 0.2,
    merge_6_9: bool = False,
) -> Splits:
    """With `merge_6_9`, nines are labelled 6: a half turn makes one the other."""
    parts, class_names = _number_classes(parts, merge_6_9)
    train, test, validation = parts["train"], parts.get("test"), parts.get("validation")
    for name, part in parts.items():
        if part.images.shape[1:] != train.images.shape[1:]:
            raise InputError(
                f"The {name} images have shape {part.images.shape[1:]}, but the training images "
                f"have {train.images.shape[1:]}."
            )
    peaks = {name: float(part.images.max()) for name, part in parts.items()}
    if 0 < min(peaks.values()) <= 1 and max(peaks.values()) > 100:
        raise InputError(f"The parts are scaled differently; their brightest pixels are {peaks}.")
    if test is None:
        train, test = hold_out(train, test_fraction, seed)
        if not test:
            raise InputError("No image is left for testing; add images or raise test_fraction.")
    if validation is None:
        train, validation = hold_out(train, validation_fraction, seed)
    return Splits(train, validation, test, class_names)


def _number_classes(parts: dict[str, Part], merge_6_9: bool) -> tuple[dict[str, Part], list[str]]:
    names = {name: part.labels.astype(str) for name, part in parts.items()}
    if merge_6_9:
        if not {"6", "9"} <= set(names["train"]):
            raise InputError("merge_6_9 needs classes named 6 and 9 in the training data.")
        names = {name: np.where(labels == "9", "6", labels) for name, labels in names.items()}
    present = set(names["train"].tolist())
    class_names = [c for c in np.unique(parts["train"].labels).astype(str).tolist() if c in present]
    if len(class_names) < 2:
        raise InputError(f"Training needs at least two classes, but has only {class_names}.")
    index = {class_name: number for number, class_name in enumerate(class_names)}
    numbered = {}
    for name, labels in names.items():
        if unseen := sorted(set(labels.tolist()) - present):
            raise InputError(f"The {name} part has classes with no training image: {unseen[:10]}.")
        numbered[name] = Part(parts[name].images, np.array([index[c] for c in labels], np.int32))
    return numbered, class_names
