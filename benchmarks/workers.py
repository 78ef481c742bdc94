"""Two one-core Dask workers over one, and the coordinator's memory for ten times the files."""

import argparse
import contextlib
import itertools
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import distributed
from harness import RIKERAS, measure_command, print_header, print_row

DASK = Path(sys.executable).with_name("dask")
LOCAL = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
ONE_CORE = {"TF_NUM_INTRAOP_THREADS": "1", "OMP_NUM_THREADS": "1", "TF_ENABLE_ONEDNN_OPTS": "1"}
FILES_A_FOLDER = 1000


def link_tiles(data, folder, count):
    tiles = itertools.cycle(sorted(path.resolve() for path in data.rglob("*.*")))
    for number, tile in enumerate(itertools.islice(tiles, count)):
        (parent := folder / f"{number // FILES_A_FOLDER:04}").mkdir(parents=True, exist_ok=True)
        (parent / f"{number:07}{tile.suffix}").symlink_to(tile)


@contextlib.contextmanager
def start_cluster(workers):
    """Yields the scheduler's address. Each worker is kept to a core of its own."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    worker = [DASK, "worker", address, "--nthreads=1", "--no-nanny", "--memory-limit=0", *LOCAL]
    commands = [[DASK, "scheduler", f"--port={port}", *LOCAL]]
    cores = sorted(os.sched_getaffinity(0))[:workers]
    commands += [["taskset", "-c", str(core), *worker] for core in cores]
    with contextlib.ExitStack() as stack:
        for command in commands:
            process = subprocess.Popen(
                command, env=os.environ | ONE_CORE, stderr=subprocess.DEVNULL
            )
            stack.callback(process.kill)
        with distributed.Client(address) as client:
            client.wait_for_workers(workers)
        yield address


def measure_prediction(run, workers, folder):
    with start_cluster(workers) as address:
        flags = f"--run={run}", f"--scheduler={address}", folder
        return measure_command([RIKERAS, "predict", *flags], is_quiet=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", required=True)
    parser.add_argument("--data", type=Path, required=True, help="a folder of tiles")
    parser.add_argument("--tiles", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    many, few = arguments.tiles, arguments.tiles // 10
    costs = {(1, many): [], (2, many): [], (2, few): []}
    with tempfile.TemporaryDirectory() as scratch:
        for count in (many, few):
            link_tiles(arguments.data, Path(scratch, str(count)), count)
        for number in range(arguments.rounds):
            for workers, count in reversed(costs) if number % 2 else costs:
                cost = measure_prediction(arguments.run, workers, Path(scratch, str(count)))
                costs[workers, count].append(cost)
    print_header("Workers", "Tiles", "Seconds in each round", "The coordinator's peak, MB")
    for (workers, count), each in costs.items():
        seconds = ", ".join(f"{cost.seconds:.0f}" for cost in each)
        print_row(workers, count, seconds, max(cost.peak_kilobytes for cost in each) // 1024)
