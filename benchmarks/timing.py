"""Timing by turns, and printing the figures."""

import time

import numpy as np


def time_by_turns(actions, rounds, calls=1):
    """{name: action} -> {name: its seconds in each round}. A slow spell falls on all alike."""
    seconds, rng = {name: [] for name in actions}, np.random.default_rng(0)
    for _ in range(1 + rounds):  # The first traces and optimises graphs.
        for name in rng.permutation(list(actions)).tolist():
            start = time.perf_counter()
            for _ in range(calls):
                actions[name]()
            seconds[name].append((time.perf_counter() - start) / calls)
    return {name: np.array(each[1:]) for name, each in seconds.items()}


def median_and_quartiles(values, decimals=2):
    median, low, high = (f"{x:.{decimals}f}" for x in np.quantile(values, [0.5, 0.25, 0.75]))
    return f"{median} ({low} to {high})"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
