"""Validates two ways to show images to a model: at one scale, and each normalised by itself."""

import logging

from scipy import stats

from rikeras.base.arguments import InputError
from rikeras.config.options import Flags
from rikeras.config.run import Config
from rikeras.data.pipeline.scaling import PER_IMAGE
from rikeras.tasks.dataset import Dataset
from rikeras.training.loading import LoadedData, Origins, load_data
from rikeras.training.trainers.probe_fitter import ProbeFitter, is_clearly_lower

MIN_GROUPS, MIN_SIZE_RATIO, MAX_P_VALUE = 3, 1.2, 0.01

logger = logging.getLogger(__name__)


def try_inputs(config: Config, origins: Origins) -> tuple[LoadedData, Flags]:
    """Loads the data for a linear probe. Also returns the flags that validation chose."""
    chosen: Flags
    loaded, chosen = load_data(config, origins), {}
    if origins.start or origins.teacher:
        return loaded, chosen
    images = config.images
    if (
        images.keep_scale is None
        and images.image_size is None
        and _has_telling_sizes(loaded.dataset)
    ):
        try:
            scaled = load_data(config.with_flags(keep_scale=True), origins)
        except InputError:  # The sizes are too far apart for one scale.
            scaled = None
        if scaled and _validates_better(scaled, loaded):
            logger.info("The images keep their scale, since that validates better.")
            loaded, chosen = scaled, chosen | {"keep_scale": True}
    groups = loaded.dataset.train.groups
    if config.training.scaling is None and groups is not None and len(set(groups)) >= MIN_GROUPS:
        normalised = loaded._replace(config=loaded.config.with_flags(scaling=PER_IMAGE))
        if _validates_better(normalised, loaded):
            logger.info(
                "Each image is normalised by itself, since that validates better across groups."
            )
            loaded, chosen = normalised, chosen | {"scaling": PER_IMAGE}
    return loaded, chosen


def _has_telling_sizes(dataset: Dataset) -> bool:
    """Whether the images were resized by different factors, which depend on their classes."""
    train = dataset.train
    if train.placements is None or dataset.format.zoom or not dataset.format.may_rotate:
        return False
    zooms, strata = train.placements[:, 1, 0], dataset.task.targets.stratify(train.labels)
    if zooms.max() < MIN_SIZE_RATIO * zooms.min() or len(set(strata)) < 2:
        return False
    return bool(stats.kruskal(*(zooms[strata == x] for x in set(strata))).pvalue < MAX_P_VALUE)


def _validates_better(new: LoadedData, usual: LoadedData) -> bool:
    ours, theirs = (ProbeFitter(*each).measure_losses() for each in (new, usual))
    return len(ours) == len(theirs) and is_clearly_lower(ours, theirs)
