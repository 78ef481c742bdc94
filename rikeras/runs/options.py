"""The flags of a run that still matter once it is trained."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rikeras.base.arguments import whole_number
from rikeras.base.options import Options, choice, merged, option
from rikeras.data.options import SAMPLE, DataOptions
from rikeras.geometry.angles import FILLS
from rikeras.tasks import TASKS

ALWAYS_RECORDED = {"data", "model", "seed", "schedule", "fill", "test_fraction", "augment_warp"}


def older_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """If these flags are an earlier release's flags.txt, its defaults that have changed since.

    The file has no version mark, so a release is known by a flag that all later ones record.
    """
    defaults: dict[str, Any] = {}
    if "task" in given or not set(given) >= ALWAYS_RECORDED:
        return defaults
    defaults.update(task="classify", keep_best=True, validation_angles="eighths")
    defaults.update(calibrate=False, group_copies=False)
    if given.get("augment_turns") in ("mixed", "none"):  # For square images, and for oblong ones.
        defaults["augment_turns"] = given["augment_turns"]
    if "width" in given:
        defaults["network"] = "steerable"
    if "pretrained_side" in given:
        defaults["backbone"] = "resnet18"
    if re.fullmatch(rf"(?i){SAMPLE}|tfds:.*|.*\.npz", given["data"]):
        defaults["image_size"] = 0
    if "keep_best" not in given:
        defaults.update(image_size=0, scaling="range", class_weights=False, keep_best=False)
    return defaults


class Scoring(Options):
    """The task and its test."""

    task: str | None = choice(None, "What is predicted. Masks mean segment.", TASKS, common=True)
    fill: str = choice("nearest", "What fills a turned test image's corners.", FILLS)
    turned_test_images: int | None = option(None, "Most images scored at each angle.", whole_number)


class RunOptions(Options, fields=merged(DataOptions, Scoring, *TASKS.values())):
    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
