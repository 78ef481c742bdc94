"""Accuracy against labels a class: the default, one view of its backbone, timm, and no pretraining.

Each figure is added to --results as it comes, and one that is there is not measured again.
"""

import argparse
import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import keras
import numpy as np
from common import measure_accuracy
from harness import Stopwatch, format_mean_percent, print_header, print_row
from matplotlib.figure import Figure

from rikeras.cli.console import show_messages
from rikeras.data import feature_store
from rikeras.data.pipeline.preprocessing import attach_scaling
from rikeras.models.averaging import MeanOverTurns
from rikeras.tasks.parts import symmetry
from rikeras.training import TrainConfig
from rikeras.training.distribution import join_cluster
from rikeras.training.loading import Origins, load_data
from rikeras.training.model_selection import select_model
from rikeras.training.specs.registry import make_spec
from rikeras.training.trainers.epochs import fit_network
from rikeras.training.trainers.networks import build_network
from rikeras.training.trainers.probe_fitter import ProbeFitter

COUNTS, TEST_IMAGES = ("all", "1", "5", "10", "40"), 1000
TIMM_RATES = {"1": 1e-3, "5": 1e-3, "10": 1e-3, "40": 3e-3, "all": 3e-3}
METHODS = {
    "default": "rikeras, by default",
    "one_view": "The same with one view",
    "timm": "timm's ResNet-18, fine-tuned as long",
    "invariant": "rikeras from scratch",
}


def call_without_rotations(mean, images, training):
    # oneDNN is far slower on a lone image, so there is always one more.
    return mean.layer(keras.ops.concatenate([images, images[:1]]))[:-1]


@contextlib.contextmanager
def use_fresh_backbones():
    """A process keeps the backbones that it has built and traced. This drops them, on both ends."""
    feature_store._open_store.cache_clear()
    try:
        yield
    finally:
        feature_store._open_store.cache_clear()


class Experiment:
    def __init__(self, data):
        self.data = data
        self.whole, self.frozen = load_data(TrainConfig(data=data, model="frozen").group())
        self.test = self.whole.test.sample(TEST_IMAGES)
        self.one_view_cache = tempfile.TemporaryDirectory()

    def make_config(self, count, draw, **flags):
        labels = None if count == "all" else int(count) * len(self.whole.task.names)
        return TrainConfig(data=self.data, labels=labels, seed=draw, **flags).group()

    def measure_default(self, count, draw):
        """The first draw has an empty cache, so that its time is a newcomer's."""
        with tempfile.TemporaryDirectory() as empty:
            cache = {"XDG_CACHE_HOME": empty} if count != "all" and not draw else {}
            with mock.patch.dict(os.environ, cache), use_fresh_backbones():
                watch = Stopwatch()
                asked = self.make_config(count, draw)
                dataset, config, why = select_model(asked, Origins(), join_cluster())
                if make_spec(config).has_epochs:
                    picked = config.model.model
                    raise SystemExit(f"It picked {picked}, because {why}; this needs frozen.")
                fitter = ProbeFitter(dataset, config)
                probe = fitter.fit(np.arange(len(dataset.train)))
                seconds = watch.read()
        model = fitter.build_model(probe, is_stored=True)
        if count == "all":
            print(f"On the whole test split: {measure_accuracy(model, dataset.test):.2%}")
        return {
            "accuracy": measure_accuracy(model, self.test, 0),
            "seconds": seconds,
            "why": why,
            "head": probe.describe(),
            "rows": np.flatnonzero(np.isin(self.whole.train.paths, dataset.train.paths)).tolist(),
        }

    def measure_one_view(self, count, draw):
        """The same choices and probe, with no rotation. Its features need their own cache."""
        with (
            mock.patch.dict(os.environ, XDG_CACHE_HOME=self.one_view_cache.name),
            mock.patch.object(MeanOverTurns, "call", call_without_rotations),
            mock.patch.object(symmetry, "ROTATED_WEIGHT", 0),
            use_fresh_backbones(),  # One that is already traced would still see four views.
        ):
            dataset, labels = self.whole, self.make_config(count, draw).splits.labels
            if labels:
                dataset = dataset.keep_few_labels(labels, draw)
            fitter = ProbeFitter(dataset, self.frozen.with_flags(seed=draw))
            probe = fitter.fit(np.arange(len(dataset.train)))
            model = fitter.build_model(probe, is_stored=True)
            return {"accuracy": measure_accuracy(model, self.test)}

    def measure_invariant(self, count, draw):
        held = {} if count == "all" else {"validation_fraction": 0}  # It would add labels.
        dataset, config = load_data(self.make_config(count, draw, model="invariant", **held))
        network = build_network(dataset, config)
        with show_messages():
            fit_network(network, dataset, config)
        on_pixels = attach_scaling(network.model, network.scaling)
        return {"accuracy": measure_accuracy(on_pixels, dataset.test.sample(TEST_IMAGES))}

    def measure_timm(self, python, jobs, scored):
        with tempfile.TemporaryDirectory() as folder:
            splits, arrays = {"train": self.whole.train, "test": scored}, {}
            for name, split in splits.items():
                arrays |= {f"x_{name}": np.asarray(split.images), f"y_{name}": split.labels}
            np.savez(data := Path(folder, "data.npz"), **arrays)
            (plan := Path(folder, "jobs.json")).write_text(json.dumps(jobs))
            command = [python, Path(__file__).with_name("timm_side.py"), data, plan]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as peer:
                yield from ({"accuracy": float(line)} for line in peer.stdout)


def measure(arguments, results):
    experiment, found = (
        Experiment(arguments.data),
        results.setdefault(Path(arguments.data).name, {}),
    )

    def record(method, count, result):
        found[method][count].append(result)
        arguments.results.write_text(json.dumps(results))
        print(method, count, {key: x for key, x in result.items() if key != "rows"}, flush=True)

    for method in arguments.methods:
        done = found.setdefault(method, {count: [] for count in COUNTS})
        wanted = [
            (count, draw)
            for count in arguments.counts
            for draw in range(len(done[count]), 1 if count == "all" else arguments.draws)
        ]
        ours = found.get("default")
        if method == "timm":
            jobs = [
                {
                    "rows": ours[count][draw]["rows"],
                    "seconds": ours[count][0]["seconds"],
                    "seed": draw,
                    "rate": TIMM_RATES[count],
                }
                for count, draw in wanted
            ]
            measured = experiment.measure_timm(arguments.timm_python, jobs, experiment.test)
        else:
            measured = (getattr(experiment, f"measure_{method}")(*each) for each in wanted)
        for (count, _), result in zip(wanted, measured, strict=True):
            record(method, count, result)


def show(results, path):
    figure = Figure(figsize=(4.6 * len(results), 3.9), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for axes, (name, found) in zip(panels, results.items(), strict=True):
        ours, counts = found["default"], [*COUNTS[1:], "all"]
        places = [*map(int, COUNTS[1:]), len(ours["all"][0]["rows"]) // len(ours["1"][0]["rows"])]
        print_header(name, *map(str, places))
        for number, (method, title) in enumerate(METHODS.items()):
            scores = [
                [each["accuracy"] for each in found.get(method, {}).get(c, [])] for c in counts
            ]
            print_row(
                title, *(f"{format_mean_percent(x)}, n={len(x)}" if x else "" for x in scores)
            )
            points = [(at, 100 * np.mean(x)) for at, x in zip(places, scores, strict=True) if x]
            style = {"linewidth": 1.3 if number else 2.8, "zorder": 9 - number}
            axes.plot(*np.transpose(points), "o-", markersize=4, label=title, **style)
        print_row("Seconds", *(f"{ours[count][0]['seconds']:.0f}" for count in counts))
        title = {"eurosat": "EuroSAT"}.get(name, name.capitalize())
        axes.set(title=title, xscale="log", xlabel="Labelled images a class", ylim=(0, 100))
        axes.set_xticks(places, map(str, places))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("Test accuracy, %")
    panels[0].legend(loc="lower right")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="train/ and test/, with a folder for each class")
    parser.add_argument("--timm_python", help="the Python of an environment with timm")
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    parser.add_argument("--counts", nargs="+", choices=COUNTS, default=COUNTS)
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--results", type=Path, default="labels_a_class.json")
    parser.add_argument("--plot", help="also prints the table of all the results so far")
    arguments = parser.parse_args()
    results = json.loads(arguments.results.read_text()) if arguments.results.exists() else {}
    if arguments.data:
        measure(arguments, results)
    if arguments.plot:
        show(results, arguments.plot)
