"""An earlier run labels more images, for a network that learns from scratch."""

import dataclasses
import os
from types import SimpleNamespace

import numpy as np

from rikeras.base.arguments import InputError
from rikeras.data.copies import MOST_IMAGES, find_copies
from rikeras.data.feeding.splits import require_like_pixels
from rikeras.data.parts import Part
from rikeras.data.sources.kinds import read_unlabelled
from rikeras.data.sources.loading import Loader
from rikeras.data.sources.names import listed
from rikeras.data.store import Images, joined
from rikeras.evaluation.angles import predictions
from rikeras.evaluation.remembering import remembering
from rikeras.runs import folder as run_folder
from rikeras.runs.saved_run import SavedRun
from rikeras.runs.split_record import recorded_parts
from rikeras.tasks import TASKS
from rikeras.tasks.dataset import Dataset
from rikeras.training.config import TrainConfig
from rikeras.training.continuing import COLUMNS
from rikeras.training.findings import digests

OF_ITS_SOURCE = ("data", "tfds_dir", "classes_in_names", *COLUMNS)
SAME_TEST = ("data", "seed", "test_fraction", "group_copies")


class Teacher:
    """The run that --teacher names."""

    def __init__(self, folder: str) -> None:
        self._run = SavedRun(SimpleNamespace(run=folder))

    def inherited(self, config: TrainConfig) -> TrainConfig:
        """The config, with that run's task, source and reading of files where it has none."""
        then = self._run.trained
        if config.task not in (None, then.task):
            raise InputError(f"{self._run.folder} is for --task={then.task}, not {config.task}.")
        meanings = [name for name in TASKS[then.task].options() if name != "calibrate"]
        for name in meanings:
            if config.is_given(name) and getattr(config, name) != (own := getattr(then, name)):
                raise InputError(f"{self._run.folder} has --{name}={own}, and so must this run.")
        names = ["task", "pages", "no_data", "max_pixels", "skip_unreadable", *meanings]
        if not config.is_given("data") or os.path.abspath(config.data) == then.data:
            names += OF_ITS_SOURCE
        return config.replace(**{x: getattr(then, x) for x in names if not config.is_given(x)})

    def teach(self, splits: Dataset, source: str) -> Dataset:
        """Images that are in a part already keep their own labels, or stay held out."""
        run, train = self._run, splits.train
        if [*run.task.names] != [*splits.task.names]:
            raise InputError(
                f"{run.folder} knows {listed(run.task.names)}, but --data has "
                f"{listed(splits.task.names)}. A teacher must know the same, in the same order."
            )
        images = splits.format.convert_all(read_unlabelled(source, splits.loader), source)
        require_like_pixels({"train": train.images, "unlabelled": images})
        is_new = _are_new(images, splits)
        if not is_new.any():
            raise InputError(f"Every image in {source} is in --data too, so none can be taught.")
        if run.format.shape == splits.format.shape:
            seen = images
        else:  # It may know them at a larger size.
            loader = Loader(splits.loader.reader, None, splits.loader.skip_unreadable, run.format)
            seen = read_unlabelled(source, loader)
        if len(seen := run.format.convert_all(seen, source)) != len(images):
            raise InputError(f"{run.folder} cannot read the same files of {source} as this run.")
        new, seen = (Part(each, is_new).select(is_new).images for each in (images, seen))
        outputs = predictions(remembering(run.model).predict_on_batch, seen, "Teaching")
        labels = run.task.as_targets(outputs).astype(train.labels.dtype)
        taught = Part(joined(train.images, new), joined(train.labels, labels))
        return dataclasses.replace(splits, taught=taught, unlabelled=taught.images)

    def warnings(self, splits: Dataset, config: TrainConfig) -> list[str]:
        run, record = self._run, self._run.folder / run_folder.SPLIT
        if record.exists():
            parts = recorded_parts(record)
            seen = any(parts.get(splits.checksums[x]) == "train" for x in splits.test.files)
        else:
            is_alike = all(getattr(run.trained, x) == getattr(config, x) for x in SAME_TEST)
            seen = "test" not in splits.given_parts and not is_alike
        return [f"{run.folder} has seen some test images, which flatters the score."] * seen


def _are_new(images: Images, splits: Dataset) -> np.ndarray:
    """Whether each is neither in a part, nor a copy of an image that is."""
    known = [part.images for part in splits.parts.values()]
    if splits.train.copies is None or (count := sum(map(len, known))) + len(images) > MOST_IMAGES:
        seen = {each for part in splits.parts.values() for each in digests(part)}
        return np.array([each not in seen for each in digests(Part(images, range(len(images))))])
    numbers = find_copies(*known, images)
    return ~np.isin(numbers[count:], numbers[:count])
