"""Every method on the same digits and the same tiles, with equal training time."""

import argparse
import gc
import time
from collections import defaultdict

import keras
import numpy as np
from common import Job, accuracy_at, accuracy_at_random_eighths, train_for_equal_time
from timing import print_row

from rikeras import make_invariant
from rikeras.evaluation.angles import BATCH_SIZE

TURNED = ("--augment_turns=mixed", "--augment_shift=0.05")
STEERABLE = ("--network=steerable", *TURNED)
CIFAR = ("--model=cifar", "--batch_norm", "--recompute_batch_norm")
ROWS = {
    "invariant": ("--model=invariant", *STEERABLE, "--recompute_batch_norm"),
    "pretrained": ("--model=pretrained", "--recompute_batch_norm"),
    "cifar_averaged": (*CIFAR, *TURNED),  # Then wrapped by make_invariant.
    "nca_invariant": ("--model=nca", "--nca_network=invariant", *STEERABLE),
    "gao_ji": ("--model=gao_ji",),
    "dieleman": ("--model=dieleman",),
    "rif": ("--model=rif",),
    "cheng": ("--model=cheng",),
    "nca": ("--model=nca",),
    "nca_dbn": ("--model=nca", "--nca_network=dbn", "--pretrain=dbn", "--pretrain_epochs=1"),
    "baseline_turned": ("--model=baseline", *TURNED),
    "baseline_cdbn": ("--model=baseline", "--pretrain=cdbn", "--pretrain_epochs=1"),
    "baseline": ("--model=baseline",),
    "mlp": ("--model=mlp",),
    "small_cnn": ("--model=small_cnn",),
    "small_cnn_pooled": ("--model=small_cnn_pooled",),
    "cifar": CIFAR,
    "resnet34": ("--model=resnet34", "--recompute_batch_norm"),
}
SETS = {
    "digits": ("--merge_6_9", "--validation_fraction=0.8"),  # Leaves 12,000 to train on.
    "tiles": ("--validation_fraction=0", "--augment_mirror"),
}
TEST_IMAGES, PRETRAINING_IMAGES, TIMING_ROUNDS = 1000, 2000, 5


def images_a_second(models, images):
    """Medians over rounds in which the models take turns. Each has been traced already."""
    seconds = defaultdict(list)
    for _ in range(TIMING_ROUNDS):
        for name, model in models.items():
            start = time.perf_counter()
            model.predict_on_batch(images)
            seconds[name].append(time.perf_counter() - start)
    return {name: len(images) / np.median(each) for name, each in seconds.items()}


def compare(arguments, flags):
    common = ("--schedule=constant", "--epochs=1", *flags)
    jobs = {row: Job(arguments, *common, *ROWS[row]) for row in arguments.rows}
    seconds = dict.fromkeys(jobs, arguments.seconds)
    for row, job in jobs.items():
        if job.config.pretrain:
            start = time.perf_counter()
            job.pretrain(PRETRAINING_IMAGES)
            seconds[row] += time.perf_counter() - start
    seen = train_for_equal_time(jobs, arguments.seconds, steps_a_turn=10)
    models = {row: job.finish() for row, job in jobs.items()}
    if averaged := models.get("cifar_averaged"):
        models["cifar_averaged"] = make_invariant(averaged)
    test = jobs[arguments.rows[0]].splits.test.sample(TEST_IMAGES)
    scores = {
        row: (accuracy_at(model, test, 0), accuracy_at_random_eighths(model, test))
        for row, model in models.items()
    }
    speeds = images_a_second(models, np.float32(test.images[:BATCH_SIZE]))
    print_row("Model", "Upright", "Turned", "Weights", "Seconds", "Images seen", "Images a second")
    for row, model in models.items():
        weights = sum(int(np.prod(weight.shape)) for weight in model.trainable_weights)
        print_row(
            row,
            *(f"{100 * accuracy:.1f}" for accuracy in scores[row]),
            *(f"{figure:,.0f}" for figure in (weights, seconds[row], seen[row], speeds[row])),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--digits", help="mnist.npz")
    parser.add_argument("--tiles", help="EuroSAT's train/ and test/")
    parser.add_argument("--seconds", type=float, default=40, help="for each model on each set")
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(ROWS))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not (arguments.digits or arguments.tiles):
        parser.error("give --digits, --tiles or both")
    for name, flags in SETS.items():
        if data := getattr(arguments, name):
            print(f"\n{name}")
            compare(argparse.Namespace(**vars(arguments), data=data), flags)
            keras.backend.clear_session()
            gc.collect()
