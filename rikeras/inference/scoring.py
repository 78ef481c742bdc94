"""Scores a run on labelled images, by angle and by class."""

import dataclasses
import os
from functools import partial
from pathlib import Path
from typing import Any

from rikeras.base.progress import say
from rikeras.data.options import DataOptions
from rikeras.data.parts import Part
from rikeras.data.reading.images import Reader
from rikeras.data.sources.columns import NO_COLUMN, Columns
from rikeras.data.sources.folders import image_folders
from rikeras.data.sources.kinds import is_path, is_table, read_source
from rikeras.data.sources.listing import Listing
from rikeras.data.sources.loading import Loader
from rikeras.data.sources.pairs import list_pairs
from rikeras.data.store import joined
from rikeras.evaluation.angles import ANGLES
from rikeras.evaluation.remembering import remembering
from rikeras.inference.config import EvaluateConfig
from rikeras.runs.devices import noticing_full_memory
from rikeras.runs.folder import REPORT, SPLIT
from rikeras.runs.saved_run import SavedRun
from rikeras.runs.split_record import parts_in_record
from rikeras.tasks import TASKS
from rikeras.tasks.dataset import load_dataset
from rikeras.tasks.scenes import as_part, count_classes, usable
from rikeras.tasks.scoring import Exam

ALL_SEEN = ", and the run was trained on every one"


@noticing_full_memory()
def evaluate(config: EvaluateConfig) -> dict[str, Any]:
    """The scores of `metrics.json`, and which images they are for."""
    run = SavedRun(config)
    loader = Loader(Reader.of(run.config), skip_unreadable=True, format=run.format)
    loader.has_classes = run.task.has_classes
    part, which = _choose_images(run, config, loader)
    exam = Exam.of(remembering(run.model), part, run.config.fill)
    if which.endswith(ALL_SEEN):
        say(f"Warning: the run has seen these images. Fair scores are in {run.folder / REPORT}.")
    limit = config.turned_test_images or max(
        run.config.turned_test_images or len(part), len(part) // len(ANGLES)
    )
    return {
        "task": run.trained.task,
        "images": len(part),
        "part": which,
        **run.task.examine(exam, limit, lambda upright: None)[0],
        "left_out": loader.left_out,
        "unreadable": loader.unreadable,
    }


def describe_scores(scores: dict[str, Any]) -> str:
    task = TASKS[scores["task"]]()
    if "scored" not in scores:
        return "No pixel of these images has both data and a label."
    headline = task.headline(scores)
    lines = [f"Scored {scores['images']:,} images: {scores['part']}."]
    return "\n".join([*lines, headline[0].upper() + headline[1:], *task.describe_scores(scores)])


def _choose_images(run: SavedRun, config: EvaluateConfig, loader: Loader) -> tuple[Part, str]:
    """Images with their targets, and a phrase that says which they are."""
    source, record = run.config.data, run.folder / SPLIT
    columns = Columns(config.path_column, config.label_column)
    if is_table(source):
        columns = dataclasses.replace(Columns.of(run.config), group=NO_COLUMN)
    in_names = run.trained.classes_in_names and os.path.isdir(source)
    if in_names and {each.name for each in image_folders(Path(source))} & set(run.task.names):
        in_names = False  # These images have been sorted into class folders.
    listing = (
        _list_pairs(run, config, columns)
        if run.task.is_dense
        else run.task.list_files(source, columns, in_names)
    )
    arrays = {} if listing else read_source(source, run.config.tfds_dir, loader)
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
            which += ALL_SEEN
        elif len(unseen) < len(listing.entries):
            listing.entries, which = unseen, "those that the run was not trained on"
    elif config.part == "test" and "test" not in names and is_own:
        if run.metrics["images"]["test"]:
            return load_dataset(run.task, DataOptions.of(run.config)).test, "the run's test part"
        which += ALL_SEEN

    if listing:
        entries = [entry._replace(part="test") for entry in listing.entries if entry.part in names]
        if run.task.is_dense:
            loader.found.add_findings(listing)
            return usable(
                as_part(entries, loader.reader), partial(count_classes, run.task), loader
            )[0], which
        part = loader.load(Listing(entries, listing.left_out))["test"]
        return part.labelled(run.task.targets(part.labels, "test")), which
    chosen = {name: part for name, part in arrays.items() if name in names}
    images = joined(*(run.format.convert_all(part.images, source) for part in chosen.values()))
    return Part(images, joined(*(run.task.targets(p.labels, n) for n, p in chosen.items()))), which


def _list_pairs(run: SavedRun, config: EvaluateConfig, columns: Columns) -> Listing:
    task: Any = run.task.for_source(config.data) if config.data else run.task
    is_own = os.path.abspath(run.config.data) == run.trained.data
    masks = config.masks or (run.trained.masks if is_own else task.masks)
    return list_pairs(run.config.data, masks, columns)
