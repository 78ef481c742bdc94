"""The steps of a training job, in order."""

import contextlib
import importlib.util
import json
import os
import shlex
from pathlib import Path
from typing import Any

import keras
import numpy as np

from rikeras.base.arguments import InputError
from rikeras.base.files import write_text, written_whole
from rikeras.base.progress import say
from rikeras.data.feeding.scaling import resizing_to, with_scaling
from rikeras.data.feeding.splits import with_validation_in_train
from rikeras.data.sources.spreadsheets import ENCODING
from rikeras.evaluation.invariance import check_invariance
from rikeras.evaluation.pictures import Picture, pretraining_pictures
from rikeras.evaluation.report import render_report
from rikeras.runs import folder as run_folder
from rikeras.runs.checkpoint import Checkpoint, History
from rikeras.runs.devices import noticing_full_memory
from rikeras.runs.split_record import split_record, with_checksums
from rikeras.serving import export_model
from rikeras.tasks.dataset import Dataset
from rikeras.tasks.scoring import score
from rikeras.training.choosing import check_candidates, choose
from rikeras.training.config import TrainConfig
from rikeras.training.distribution import Cluster, join_cluster
from rikeras.training.findings import data_warnings, describe_data
from rikeras.training.fitting import fit_model, kept_epoch
from rikeras.training.pretraining import pretrain
from rikeras.training.recipes import build_model, build_scaling, load_data
from rikeras.training.validating import describe_choice
from rikeras.training.workers import check_same_job, describe_workers

IMAGES_CHECKED = 32


@noticing_full_memory()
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
    splits, config = _load_as_begun(config, cluster)
    check_same_job(cluster, splits, config)
    if config.choose:
        check_candidates(splits, config)
    scaling, model = build_scaling(config, splits), build_model(config, splits)

    # Every worker takes these steps. Only the chief has a folder.
    claim = run_folder.claim_run_folder(config) if cluster.is_chief else contextlib.nullcontext()
    with claim as folder:
        figures: dict[str, Any] = {}
        pictures: list[Picture] = []
        if folder:
            splits = with_checksums(splits)
            figures["warnings"] = _announce(folder, splits, config)
        say(describe_workers(cluster))
        if folder and config.pretrain:
            pictures, figures["pretraining"] = _pretrain(folder, model, scaling, splits, config)
        if config.choose:
            config, figures["candidates"] = choose(folder, splits, config)
            splits = with_validation_in_train(splits)
            scaling, model = build_scaling(config, splits), build_model(config, splits)
        history = _fit(folder, model, scaling, splits, config)
        if not folder:
            return Path(cluster.from_chief())
        figures |= _describe_run(splits, config, history)
        trained, model = with_scaling(model, scaling), _finished(model, scaling, splits, config)
        _save(folder, model, splits, figures)
        say(f"Testing on {len(splits.test):,} images")
        figures |= config.spec.figures(trained, splits.test, splits.task)
        metrics = _test(folder, model, splits, config, figures, pictures)
        _export(folder, model, splits, config, metrics)
    with contextlib.suppress(ConnectionError):  # The run is whole, whatever became of the others.
        cluster.from_chief(str(folder))
    return folder


def _load_as_begun(config: TrainConfig, cluster: Cluster) -> tuple[Dataset, TrainConfig]:
    """A run that an earlier release began is finished with the defaults of that release."""
    for folder in run_folder.unfinished_runs(config) if cluster.is_chief else ():
        if older := run_folder.defaults_to_resume(folder, config):
            splits, begun = load_data(config.replace(**older))
            # It left out turns unasked only for oblong images, or for a model that never has them.
            was_asked = older.get("augment_turns") == "none" != begun.spec.defaults["augment_turns"]
            was_asked = was_asked and splits.format.shape[0] == splits.format.shape[1]
            if run_folder.has_flags(folder, begun) and not was_asked:
                cluster.from_chief(older)
                return splits, begun
    return load_data(config.replace(**cluster.from_chief({})))


def _announce(folder: Path, splits: Dataset, config: TrainConfig) -> list[str]:
    """Says what was found. Returns the warnings."""
    warnings = data_warnings(splits)
    say(describe_data(splits, [*warnings, *describe_choice(splits, config)]))
    images = f"{len(splits.train):,} images of {splits.task}"
    weighted = ", weighted equally" if config.class_weights else ""
    say(f"Training {config.model} on {images}{weighted}, into {folder}")
    return warnings


def _pretrain(
    folder: Path, model: keras.Model, scaling: keras.Layer, splits: Dataset, config: TrainConfig
) -> tuple[list[Picture], dict[str, Any]]:
    """Returns what pretraining adds to the report and to metrics.json."""

    def checkpoint(depth: int, dbn: keras.Model) -> Checkpoint:
        return Checkpoint(folder / run_folder.PRETRAINING_CHECKPOINT.format(depth + 1), dbn, splits)

    dbn, history = pretrain(model, scaling, splits.every_image, config, checkpoint)
    seconds = sum(epoch["seconds"] for epoch in history)
    figures = {"images": len(splits.every_image), "seconds": seconds, "history": history}
    return pretraining_pictures(dbn, scaling, splits.test), figures


def _fit(
    folder: Path | None, model: keras.Model, scaling: Any, splits: Dataset, config: TrainConfig
) -> History:
    if not folder:
        return fit_model(model, scaling, splits, config)
    checkpoint = Checkpoint(folder / run_folder.CHECKPOINT, model, splits)
    logs = str(folder / run_folder.TENSORBOARD)
    board = [keras.callbacks.TensorBoard(logs, write_graph=False)] if config.tensorboard else []
    return fit_model(model, scaling, splits, config, board, checkpoint)


def _finished(
    model: keras.Model, scaling: keras.Layer, splits: Dataset, config: TrainConfig
) -> keras.Model:
    """The model as it is saved, with its preprocessing inside."""
    model = config.spec.for_prediction(model)
    return with_scaling(model, scaling, resizing_to(splits.format, model))


def _save(folder: Path, model: keras.Model, splits: Dataset, figures: dict[str, Any]) -> None:
    """From here on the run can be used, whatever becomes of its test and its export."""
    with written_whole(folder / run_folder.MODEL) as draft:
        model.save(draft)
    if splits.checksums:
        write_text(folder / run_folder.SPLIT, split_record(splits), ENCODING)
    write_text(folder / run_folder.UNTESTED, json.dumps(figures, indent=2) + "\n")


def _describe_run(splits: Dataset, config: TrainConfig, history: History) -> dict[str, Any]:
    sides = [max(header[:2]) for header in splits.loader.kinds or splits.loader.array_shapes]
    return {
        "format_version": run_folder.FORMAT_VERSION,
        "task": config.task,
        "model": config.model,
        "class_names": splits.task.names,
        "image_shape": splits.format.shape,
        "longer_sides": [min(sides), max(sides)],
        "pixel_type": splits.format.dtype,
        "pixel_white": splits.format.white,
        "images": {name: len(part) for name, part in splits.parts.items()},
        "left_out": splits.loader.left_out,
        "training_seconds": sum(epoch["seconds"] for epoch in history),
        "kept_epoch": kept_epoch(history),
        "history": history,
    }


def _test(
    folder: Path,
    model: keras.Model,
    splits: Dataset,
    config: TrainConfig,
    figures: dict[str, Any],
    pictures: list[Picture],
) -> dict[str, Any]:
    """Writes the report, and returns what metrics.json will hold."""
    test, task = splits.test, splits.task
    scores, outputs = score(task, model, test, config.fill, config.turned_test_images)
    metrics = scores | {"weights": model.count_params()} | figures
    metrics["warnings"] = task.doubts(scores) + figures["warnings"]
    if task.answer_stays:
        images = np.asarray(test.sample(IMAGES_CHECKED).images)
        check = check_invariance(model, images, config.reflections)
        by_angle = {f"{angle:g}": error for angle, error in check.errors_by_angle.items()}
        metrics["invariance"] = vars(check) | {
            "errors_by_angle": by_angle,
            "worst_angle": check.worst_angle,
        }
    pictures = [*config.spec.pictures(model, test, task), *pictures]
    parts = {"flags": config.as_flagfile(), "pictures": pictures, **task.report(test, outputs)}
    write_text(folder / run_folder.REPORT, render_report(task, metrics, **parts))
    return metrics


def _export(
    folder: Path, model: keras.Model, splits: Dataset, config: TrainConfig, metrics: dict[str, Any]
) -> None:
    """metrics.json marks the run as finished, so it comes last. A failed export cannot stop it."""
    task, failure = splits.task, None
    say(f"Test {task.headline(metrics)}")
    say("\n".join([*metrics["warnings"], f"Report: {folder / run_folder.REPORT}"]))
    try:
        version = export_model(
            model, task, config.export_dir, white=splits.format, max_pixels=config.max_pixels
        )
        say(f"SavedModel: {version}")
    except Exception as error:  # TensorFlow's errors for an awkward path share no base class.
        failure = error
    write_text(folder / run_folder.METRICS, json.dumps(metrics, indent=2) + "\n")
    if failure:
        cause = str(failure).strip().partition("\n")[0].rstrip(".")
        plain = "" if os.path.abspath(config.export_dir).isascii() else ", with an ASCII path"
        raise OSError(
            f"The export failed: {cause}. The run itself is finished. To export it: rikeras "
            f"export --run={shlex.quote(str(folder))} --export_dir=DIR{plain}."
        ) from failure
