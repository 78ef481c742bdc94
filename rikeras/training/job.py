"""The steps of a training job, in order."""

import dataclasses
import json
import os
import sys
import textwrap
from pathlib import Path
from typing import Any

import keras
import numpy as np

from rikeras.arguments import InputError
from rikeras.data.scaling import learn_scaling, with_scaling
from rikeras.data.sources import SAMPLE, is_path, read_source, read_unlabelled
from rikeras.data.splits import Splits, make_splits, with_few_labels, with_unlabelled
from rikeras.evaluation.angles import score_by_angle
from rikeras.evaluation.invariance import check_invariance
from rikeras.evaluation.pictures import Picture, embedding_picture, pretraining_pictures
from rikeras.evaluation.report import first_filters, render_report
from rikeras.serving import export_model
from rikeras.training import run_folder
from rikeras.training.checkpoint import Checkpoint, History
from rikeras.training.config import TrainConfig
from rikeras.training.fitting import fit_model
from rikeras.training.pretraining import pretrain
from rikeras.training.recipes import build_model, with_defaults

IMAGES_CHECKED = 32


def load_data(config: TrainConfig) -> tuple[Splits, TrainConfig]:
    """The config's data, and the config with every default filled in for that data."""
    merge_6_9 = config.data == SAMPLE if config.merge_6_9 is None else config.merge_6_9
    splits = make_splits(
        read_source(config.data, config.tfds_dir),
        seed=config.seed,
        validation_fraction=config.validation_fraction,
        test_fraction=config.test_fraction,
        merge_6_9=merge_6_9,
    )
    if config.pretrain:
        more = read_unlabelled(config.unlabelled) if config.unlabelled else None
        splits = with_unlabelled(splits, more)
    if config.labels:
        splits = with_few_labels(splits, config.labels, config.seed)
    if config.model == "nca" and np.bincount(splits.train.labels).max() < 2:
        raise InputError("NCA learns from same-class pairs, but no class has two training images.")
    # Absolute paths let flags.txt repeat the run from any folder.
    config = dataclasses.replace(
        config,
        merge_6_9=merge_6_9,
        data=os.path.abspath(config.data) if is_path(config.data) else config.data,
        tfds_dir=config.tfds_dir and os.path.abspath(config.tfds_dir),
        unlabelled=config.unlabelled and os.path.abspath(config.unlabelled),
    )
    return splits, with_defaults(config, splits.train, len(splits.every_image))


def train(config: TrainConfig) -> Path:
    """Trains, evaluates, saves and exports. Returns the run folder.

    The same config resumes a run that was cut short.
    A mistake in the config or the data raises `InputError` before anything is written.
    """
    run_folder.require_writable("--export_dir", Path(config.export_dir))
    splits, config = load_data(config)
    scaling = learn_scaling(splits.every_image)
    model = build_model(config, splits)
    with run_folder.claim_run_folder(config) as folder:
        checkpoint = Checkpoint(folder / run_folder.CHECKPOINT, model, splits)
        _say(
            f"Training {config.model} on {len(splits.train):,} images of "
            f"{len(splits.class_names)} classes, into {folder}\n"
            f"Classes: {textwrap.shorten(', '.join(splits.class_names), 400)}"
        )
        pictures, figures = _pretrain(folder, model, scaling, splits, config)
        history = fit_model(model, scaling, splits, config, checkpoint=checkpoint)
        model = with_scaling(model, scaling)
        model.save(folder / run_folder.MODEL)
        _say(f"Testing on {len(splits.test):,} images")
        _finish(
            folder,
            model,
            splits,
            config,
            _measure(model, splits, config, history) | figures,
            pictures,
        )
    return folder


def _pretrain(
    folder: Path, model: keras.Model, scaling: keras.Layer, splits: Splits, config: TrainConfig
) -> tuple[list[Picture], dict[str, Any]]:
    """Returns what pretraining adds to the report and to metrics.json."""
    if not config.pretrain:
        return [], {}

    def checkpoint(depth: int, dbn: keras.Model) -> Checkpoint:
        return Checkpoint(folder / run_folder.PRETRAINING_CHECKPOINT.format(depth + 1), dbn, splits)

    dbn, history = pretrain(model, scaling, splits.every_image, config, checkpoint)
    figures = {
        "images": len(splits.every_image),
        "seconds": sum(epoch["seconds"] for epoch in history),
        "history": history,
    }
    return pretraining_pictures(dbn, scaling, splits.test), {"pretraining": figures}


def _finish(
    folder: Path,
    model: keras.Model,
    splits: Splits,
    config: TrainConfig,
    metrics: dict[str, Any],
    pictures: list[Picture],
) -> None:
    if config.model == "nca":
        pictures = [embedding_picture(model, splits.test, splits.class_names), *pictures]
    filters = first_filters(model, config.rif_method, config.rif_rotations)
    report = render_report(metrics, filters, config.as_flagfile(), pictures)
    (folder / run_folder.REPORT).write_text(report, "utf-8")
    version = export_model(model, splits.class_names, config.export_dir)
    # It marks the run as finished, so it appears last, and whole.
    draft = (folder / run_folder.METRICS).with_suffix(".partial")
    draft.write_text(json.dumps(metrics, indent=2) + "\n", "utf-8")
    draft.replace(folder / run_folder.METRICS)
    _say(
        f"Test accuracy: {metrics['accuracy_rotated']:.1%} turned, "
        f"{metrics['accuracy_upright']:.1%} upright\n"
        f"Report: {folder / run_folder.REPORT}\nSavedModel: {version}"
    )


def _measure(
    model: keras.Model, splits: Splits, config: TrainConfig, history: History
) -> dict[str, Any]:
    check = check_invariance(model, splits.test.sample(IMAGES_CHECKED).images, config.reflections)
    return {
        "format_version": run_folder.FORMAT_VERSION,
        **score_by_angle(model, splits.test, config.fill, config.turned_test_images),
        "invariance": {
            "max_error": check.max_error,
            "errors_by_angle": {f"{a:g}": error for a, error in check.errors_by_angle.items()},
            "broken_at": check.broken_at,
        },
        "model": config.model,
        "weights": model.count_params(),
        "class_names": splits.class_names,
        "image_shape": splits.train.images.shape[1:],
        "pixel_type": splits.train.images.dtype.name,
        "images": {name: len(getattr(splits, name)) for name in ("train", "validation", "test")},
        "training_seconds": sum(epoch["seconds"] for epoch in history),
        "history": history,
    }


def _say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
