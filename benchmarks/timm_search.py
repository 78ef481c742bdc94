"""Chooses timm's learning rate and image size, on training images that it does not learn from."""

import argparse
import itertools

import numpy as np
from harness import print_header, print_row
from labels_a_class import TEST_IMAGES, Experiment

LABELS_A_CLASS = 10

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="train/, with a folder for each class")
    parser.add_argument("--timm_python", required=True, help="the Python that has timm")
    parser.add_argument("--seconds", type=float, default=45, help="for each trial")
    parser.add_argument("--sides", type=int, nargs="+", default=[64, 112, 160])
    parser.add_argument("--rates", type=float, nargs="+", default=[3e-4, 1e-3, 3e-3, 1e-2])
    arguments = parser.parse_args()
    experiment = Experiment(arguments.data)
    whole = experiment.whole
    few = whole.keep_few_labels(LABELS_A_CLASS * len(whole.task.names), 0).train
    is_learnt = np.isin(whole.train.paths, few.paths)
    shared = {"rows": np.flatnonzero(is_learnt).tolist(), "seconds": arguments.seconds, "seed": 0}
    trials = [*itertools.product(arguments.sides, arguments.rates)]
    jobs = [shared | {"side": side, "rate": rate} for side, rate in trials]
    validation = whole.train.select(~is_learnt).sample(TEST_IMAGES)
    results = experiment.measure_timm(arguments.timm_python, jobs, validation)
    print_header("Side", "Learning rate", "Validation accuracy")
    for (side, rate), result in zip(trials, results, strict=True):
        print_row(side, rate, f"{result['accuracy']:.1%}")
