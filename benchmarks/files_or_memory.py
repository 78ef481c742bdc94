"""The time of a training step fed from image files, over that of one fed from memory."""

import argparse
import dataclasses
import time

import numpy as np
from common import Job, print_row

from rikeras.data.batches import training_batches

ROUNDS, STEPS = 21, 10

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="class folders, such as EuroSAT's")
    parser.add_argument("--seed", type=int, default=0)
    job = Job(parser.parse_args())
    config, files = job.config, job.splits.train
    parts = {"Files": files, "Memory": dataclasses.replace(files, images=np.asarray(files.images))}
    batches = {
        name: iter(training_batches(part, job.scaling, config.batch_size, config.augmentation, 0))
        for name, part in parts.items()
    }
    seconds = {name: [] for name in parts}
    for number in range(ROUNDS):
        for name in sorted(parts, reverse=number % 2):
            start = time.perf_counter()
            for _ in range(STEPS):
                job.model.train_on_batch(*next(batches[name]))
            seconds[name].append((time.perf_counter() - start) / STEPS)
    from_files, from_memory = (np.array(each[1:]) for each in seconds.values())  # After tracing.
    low, ratio, high = np.quantile(from_files / from_memory, [0.25, 0.5, 0.75])
    print_row(*(f"{name}, ms a step" for name in parts), "Median ratio (quartiles)")
    print_row(
        *(f"{1000 * np.median(each):.0f}" for each in (from_files, from_memory)),
        f"{ratio:.2f} ({low:.2f} to {high:.2f})",
    )
