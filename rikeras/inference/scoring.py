"""Scores a run on labelled images, by angle and by class."""

import dataclasses
import os
from typing import Any

import numpy as np

from rikeras.base.arguments import InputError
from rikeras.data.parts import Part
from rikeras.data.sources.kinds import is_path, is_table, list_files, read_source
from rikeras.data.sources.listing import Listing, name_key
from rikeras.data.sources.loading import Loader
from rikeras.data.sources.tables import NO_COLUMN, Columns
from rikeras.data.store import joined
from rikeras.evaluation.angles import score
from rikeras.evaluation.classes import interval_95, percent
from rikeras.inference.config import EvaluateConfig
from rikeras.runs.folder import SPLIT
from rikeras.runs.saved_run import SavedRun
from rikeras.runs.split_record import parts_in_record
from rikeras.training.job import load_data


def evaluate(config: EvaluateConfig) -> dict[str, Any]:
    """The accuracies and `by_class` of `metrics.json`, and which images they are for."""
    run = SavedRun(config)
    loader = Loader(run.config.reader, skip_unreadable=True, format=run.format)
    part, which = _choose_images(run, config, loader)
    part = dataclasses.replace(part, labels=_class_numbers(run, part.labels))
    fill, limit = run.config.fill, run.config.turned_test_images
    return {
        "images": len(part),
        "part": which,
        **score(run.model, part, run.class_names, fill, limit)[0],
        "left_out": loader.left_out,
        "unreadable": loader.unreadable,
    }


def describe_scores(scores: dict[str, Any]) -> str:
    low, high = interval_95(scores["accuracy_upright"], scores["images"])
    lines = [
        f"Scored {scores['images']:,} images: {scores['part']}.",
        f"Accuracy upright: {scores['accuracy_upright']:.1%} "
        f"(95% interval {low:.1%} to {high:.1%})",
        f"Accuracy turned:  {scores['accuracy_rotated']:.1%}",
        "\n  Angle  Correct",
        *(f"{angle:>7}{share:9.1%}" for angle, share in scores["accuracy_by_angle"].items()),
        "\n Images  Precision  Recall  Class",
    ]
    for name, each in scores["by_class"].items():
        shares = f"{percent(each['precision']):>11}{percent(each['recall']):>8}"
        lines.append(f"{each['images']:7,}{shares}  {name}")
    return "\n".join(lines)


def _choose_images(run: SavedRun, config: EvaluateConfig, loader: Loader) -> tuple[Part, str]:
    """Images labelled by name, and a phrase that says which they are."""
    source, record = run.config.data, run.folder / SPLIT
    columns = Columns(config.path_column, config.label_column)
    if is_table(source):
        columns = dataclasses.replace(run.config.columns, group=NO_COLUMN)
    listing = list_files(source, columns)
    arrays = {} if listing else read_source(source, run.config.tfds_dir)
    names = {entry.part for entry in listing.entries} if listing else set(arrays)
    which = "all of the source"
    is_own = run.trained.data == (os.path.abspath(source) if is_path(source) else source)
    if config.part == "test" and "test" in names:
        names, which = {"test"}, "the source's test part"
    if config.part == "test" and listing and record.exists():
        listing.entries = [entry for entry in listing.entries if entry.part in names]
        parts = parts_in_record(listing.entries, record)
        # The images that --labels passed over may be of the training patients.
        wanted = {"test"} if is_own and run.trained.labels else {"test", None}
        unseen = [e for e, part in zip(listing.entries, parts, strict=True) if part in wanted]
        if not unseen:
            which += ", and the run was trained on every one"
        elif len(unseen) < len(listing.entries):
            listing.entries, which = unseen, "those that the run was not trained on"
    elif config.part == "test" and "test" not in names and is_own:
        test = load_data(dataclasses.replace(run.config, unlabelled=None))[0]
        labels = np.array(test.class_names)[test.test.labels]
        return Part(test.test.images, labels), "the run's test part"

    if listing:
        entries = [entry._replace(part="test") for entry in listing.entries if entry.part in names]
        return loader.load(Listing(entries, listing.left_out))["test"], which
    chosen = [part for name, part in arrays.items() if name in names]
    images = joined(*(run.format.convert_all(part.images, source) for part in chosen))
    return Part(images, np.concatenate([part.labels for part in chosen])), which


def _class_numbers(run: SavedRun, labels: np.ndarray) -> np.ndarray:
    exact = {name: number for number, name in enumerate(run.class_names)}
    if run.config.merge_6_9:
        exact["9"] = exact["6"]
    keys = [*map(name_key, run.class_names)]
    loose = {key: number for number, key in enumerate(keys) if keys.count(key) == 1}
    names, rows = np.unique(labels.astype(str), return_inverse=True)
    numbers = np.array([exact.get(name, loose.get(name_key(name), -1)) for name in names])
    if unknown := names[numbers < 0].tolist():
        raise InputError(
            f"The run does not know the classes {unknown[:10]}; its own are {run.class_names[:10]}"
            f"{' and more' if len(run.class_names) > 10 else ''}."
        )
    return numbers[rows].astype(np.int32)
