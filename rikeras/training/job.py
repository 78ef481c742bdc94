"""The steps of a training job, in order."""

import contextlib
import dataclasses
import importlib.util
import json
import os
from pathlib import Path
from typing import Any

import keras
import numpy as np

from rikeras.base.arguments import InputError
from rikeras.base.files import write_text, written_whole
from rikeras.base.progress import say
from rikeras.data.feeding.scaling import with_scaling
from rikeras.data.feeding.splits import (
    Splits,
    make_splits,
    with_few_labels,
    with_unlabelled,
    with_validation_in_train,
)
from rikeras.data.sources.kinds import SAMPLE, is_path, read_source, read_unlabelled
from rikeras.data.sources.loading import Loader
from rikeras.data.sources.spreadsheets import ENCODING
from rikeras.evaluation.angles import accuracy_at, score
from rikeras.evaluation.invariance import check_invariance
from rikeras.evaluation.markup import mistakes_gallery
from rikeras.evaluation.pictures import (
    Picture,
    embedding_picture,
    feature_maps_pictures,
    pretraining_pictures,
)
from rikeras.evaluation.report import first_filters, render_report
from rikeras.runs import folder as run_folder
from rikeras.runs.checkpoint import Checkpoint, History
from rikeras.runs.split_record import part_checksums, split_record
from rikeras.serving import export_model
from rikeras.training.choosing import check_candidates, choose
from rikeras.training.config import TrainConfig
from rikeras.training.distribution import join_cluster
from rikeras.training.findings import data_warnings, describe_data
from rikeras.training.fitting import fit_model, kept_epoch
from rikeras.training.pretraining import pretrain
from rikeras.training.recipes import build_model, build_scaling, for_prediction, with_defaults
from rikeras.training.workers import assist, check_same_job, describe_devices

IMAGES_CHECKED = 32


def load_data(config: TrainConfig) -> tuple[Splits, TrainConfig]:
    """The config's data, and the config with every default filled in for that data."""
    merge_6_9 = config.data == SAMPLE if config.merge_6_9 is None else config.merge_6_9
    loader = Loader(config.reader, config.image_size, config.skip_unreadable)
    splits = make_splits(
        read_source(config.data, config.tfds_dir, loader, config.columns),
        seed=config.seed,
        validation_fraction=config.validation_fraction,
        test_fraction=config.test_fraction,
        merge_6_9=merge_6_9,
    )
    if config.image_size and not loader.format:
        raise InputError(f"--image_size is for image files, and {config.data} holds arrays.")
    splits = dataclasses.replace(splits, loader=loader)
    form = loader.format = splits.format
    if config.pretrain:
        more = read_unlabelled(config.unlabelled, loader) if config.unlabelled else None
        splits = with_unlabelled(splits, more)
    if config.labels:
        splits = with_few_labels(splits, config.labels, config.seed)
    if config.model == "nca" and np.bincount(splits.train.labels).max() < 2:
        raise InputError("NCA learns from same-class pairs, but no class has two training images.")
    # Absolute paths let flags.txt repeat the run from any folder.
    config = dataclasses.replace(
        config,
        merge_6_9=merge_6_9,
        image_size=form.shape[0] if form.resizes and config.image_size != 0 else config.image_size,
        data=os.path.abspath(config.data) if is_path(config.data) else config.data,
        tfds_dir=config.tfds_dir and os.path.abspath(config.tfds_dir),
        unlabelled=config.unlabelled and os.path.abspath(config.unlabelled),
        pretrained_weights=config.pretrained_weights and os.path.abspath(config.pretrained_weights),
    )
    return splits, with_defaults(config, splits.train, len(splits.every_image))


def train(config: TrainConfig) -> Path:
    """Trains, evaluates, saves and exports. Returns the run folder.

    The same config resumes a run that was cut short.
    A mistake in the config or the data raises `InputError` before anything is written.
    If TF_CONFIG names several workers, each calls this, and only the chief writes.
    """
    cluster = join_cluster(config.mirrored)
    if cluster.is_chief:
        run_folder.require_writable("--export_dir", Path(config.export_dir))
    if config.tensorboard and not importlib.util.find_spec("tensorboard"):
        raise InputError("--tensorboard needs TensorBoard: pip install 'rikeras[tensorboard]'.")
    splits, config = _load_as_begun(config)
    check_same_job(cluster, splits, config)
    if not cluster.is_chief:
        return assist(cluster, splits, config)
    checksums = part_checksums(splits)
    warnings = data_warnings(splits, checksums)
    if config.choose:
        check_candidates(splits, config)
    scaling, model = build_scaling(config, splits), build_model(config, splits)
    with run_folder.claim_run_folder(config) as folder:
        say(describe_data(splits, warnings))
        say(
            f"Training {config.model} on {len(splits.train):,} images of {len(splits.class_names)} "
            f"classes{', weighted equally' if config.class_weights else ''}, into {folder}"
        )
        if devices := describe_devices(cluster, config):
            say(devices)
        pictures, figures = _pretrain(folder, model, scaling, splits, config)
        if config.choose:
            config, figures["candidates"] = choose(folder, splits, config)
            splits = with_validation_in_train(splits)
            checksums = part_checksums(splits)
            scaling, model = build_scaling(config, splits), build_model(config, splits)
        checkpoint = Checkpoint(folder / run_folder.CHECKPOINT, model, splits)
        logs = str(folder / run_folder.TENSORBOARD)
        board = [keras.callbacks.TensorBoard(logs, write_graph=False)] if config.tensorboard else []
        history = fit_model(model, scaling, splits, config, board, checkpoint)
        if config.ten_crops:
            centre = accuracy_at(with_scaling(model, scaling), splits.test, 0)
            figures["accuracy_centre_crop"] = centre
        size = splits.format.shape[0] if splits.format.resizes else 0
        model = with_scaling(for_prediction(model, config), scaling, size)
        with written_whole(folder / run_folder.MODEL) as draft:
            model.save(draft)
        if checksums:
            write_text(folder / run_folder.SPLIT, split_record(splits, checksums), ENCODING)
        say(f"Testing on {len(splits.test):,} images")
        figures |= {"warnings": warnings} | _describe_run(model, splits, config, history)
        _finish(folder, model, splits, config, figures, pictures)
    with contextlib.suppress(ConnectionError):  # The run is whole, whatever became of the others.
        cluster.from_chief(str(folder))
    return folder


def _load_as_begun(config: TrainConfig) -> tuple[Splits, TrainConfig]:
    """A run that an earlier release began is finished with the defaults of that release."""
    if twins := run_folder.older_twins(config):
        splits, older = load_data(dataclasses.replace(config, **run_folder.OLDER_RUNS))
        if any(run_folder.has_flags(folder, older) for folder in twins):
            return splits, older
    return load_data(config)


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
    figures: dict[str, Any],
    pictures: list[Picture],
) -> None:
    test, names = splits.test, splits.class_names
    scores, probabilities = score(model, test, names, config.fill, config.turned_test_images)
    metrics = {"format_version": run_folder.FORMAT_VERSION} | scores | figures
    pictures = [*feature_maps_pictures(model, test), *pictures]
    if config.model == "nca":
        pictures = [embedding_picture(model, test, names), *pictures]
    filters = first_filters(model, config.rif_method, config.rif_rotations)
    mistakes = mistakes_gallery(test, probabilities, names)
    report = render_report(metrics, filters, config.as_flagfile(), pictures, mistakes)
    write_text(folder / run_folder.REPORT, report)
    version = export_model(
        model, names, config.export_dir, white=splits.format, max_pixels=config.max_pixels
    )
    # It marks the run as finished, so it appears last.
    write_text(folder / run_folder.METRICS, json.dumps(metrics, indent=2) + "\n")
    say(
        f"Test accuracy: {metrics['accuracy_rotated']:.1%} turned, "
        f"{metrics['accuracy_upright']:.1%} upright\n"
        f"Report: {folder / run_folder.REPORT}\nSavedModel: {version}"
    )


def _describe_run(
    model: keras.Model, splits: Splits, config: TrainConfig, history: History
) -> dict[str, Any]:
    images = np.asarray(splits.test.sample(IMAGES_CHECKED).images)
    check = check_invariance(model, images, config.reflections)
    return {
        "invariance": {
            "max_error": check.max_error,
            "errors_by_angle": {f"{a:g}": error for a, error in check.errors_by_angle.items()},
            "broken_at": check.broken_at,
        },
        "model": config.model,
        "weights": model.count_params(),
        "class_names": splits.class_names,
        "image_shape": splits.format.shape,
        "pixel_type": splits.format.dtype,
        "pixel_white": splits.format.white,
        "images": {name: len(part) for name, part in splits.parts.items()},
        "left_out": splits.loader.left_out,
        "training_seconds": sum(epoch["seconds"] for epoch in history),
        "kept_epoch": kept_epoch(history),
        "history": history,
    }
