"""A job's other workers, which train in step with the chief and write nothing."""

import dataclasses
from pathlib import Path

from rikeras.base.arguments import InputError
from rikeras.base.progress import say
from rikeras.data.feeding.splits import Splits, with_validation_in_train
from rikeras.runs.checkpoint import data_digest
from rikeras.training.choosing import check_candidates, choose
from rikeras.training.config import TrainConfig
from rikeras.training.distribution import Cluster
from rikeras.training.fitting import fit_model
from rikeras.training.recipes import build_model, build_scaling

PATHS = ("data", "tfds_dir", "unlabelled", "pretrained_weights")  # Each machine has its own.


def check_same_job(cluster: Cluster, splits: Splits, config: TrainConfig) -> None:
    """Workers that differ would hang, or quietly train a wrong model."""
    if cluster.workers == 1:
        return
    lines = config.as_flagfile().splitlines()
    flags = [line for line in lines if line[2:].partition("=")[0] not in PATHS]
    digest = data_digest(splits, with_validation=True)
    chiefs_flags, chiefs_digest = cluster.from_chief([flags, digest])
    if not cluster.on_any((flags, digest) != (chiefs_flags, chiefs_digest)):
        return
    if flags != chiefs_flags:
        own, chiefs = (
            " ".join(sorted(set(a) - set(b))) or "no such flag"
            for a, b in [(flags, chiefs_flags), (chiefs_flags, flags)]
        )
        raise InputError(f"This worker has {own}, but the chief has {chiefs}.")
    if digest != chiefs_digest:
        raise InputError("This worker's images or labels are not the chief's.")
    raise InputError("Another worker has other flags or images; its own message says which.")


def assist(cluster: Cluster, splits: Splits, config: TrainConfig) -> Path:
    """Follows the chief's steps in `train`. Returns the run folder, as the chief names it."""
    say(f"Worker {cluster.worker + 1} of {cluster.workers}; the chief writes the run")
    if config.choose:
        check_candidates(splits, config)  # Building a model is itself a step that all share.
    model = build_model(config, splits)
    if config.choose:
        config, splits = choose(None, splits, config)[0], with_validation_in_train(splits)
        model = build_model(config, splits)
    scaling = build_scaling(config, splits)
    fit_model(model, scaling, splits, dataclasses.replace(config, recompute_batch_norm=False))
    return Path(cluster.from_chief())


def describe_devices(cluster: Cluster, config: TrainConfig) -> str | None:
    """None for the usual case, one CPU."""
    kind = cluster.device_kind
    if cluster.replicas > 1:
        machines = f" of {cluster.workers} workers" if cluster.workers > 1 else ""
        return f"Each batch is shared by {cluster.replicas} {kind} devices{machines}"
    return f"On one {kind}" if config.mirrored or kind == "GPU" else None
