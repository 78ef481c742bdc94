"""Shares work among Dask workers, and keeps its results in order."""

import contextlib
import contextvars
import importlib.util
import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from rikeras.base.arguments import InputError

if TYPE_CHECKING:
    from distributed import Client, Future

Key = TypeVar("Key")
Item = TypeVar("Item")
T = TypeVar("T")

TASKS_A_WORKER = 2  # One runs while the next arrives. More would only fill the memory.
SECONDS_TO_WAIT = 120
THREAD_VARIABLES = ("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# TensorFlow's first notices ignore its log level. A worker's errors come back with its results.
DISCARD_STDERR = "import os; os.dup2(os.open(os.devnull, os.O_WRONLY), 2)"
DASK_SETTINGS = {
    "distributed.admin.large-graph-warning-threshold": "2GB",  # Tiles travel with their tasks.
    "distributed.admin.tick.limit": "1h",  # Importing TensorFlow holds up a worker's event loop.
    "distributed.scheduler.work-stealing": False,
}


class Pool:
    """So many new processes on this machine, or the workers of a scheduler.

    Nothing is started before there is work for it. Close it after use.
    """

    def __init__(self, workers: int | None, scheduler: str | None) -> None:
        if workers and scheduler:
            raise InputError("Give --workers or --scheduler, not both.")
        if not importlib.util.find_spec("distributed"):
            flag = "--workers" if workers else "--scheduler"
            raise InputError(f"{flag} needs Dask: pip install 'rikeras[cluster]'.")
        self._workers, self._scheduler, self._stack = workers, scheduler, contextlib.ExitStack()

    @property
    def size(self) -> int:
        return self._workers or max(1, sum(self._client.nthreads().values()))

    def map(
        self,
        function: Callable[[Item], T],
        items: Iterable[Item],
        on_crash: Callable[[Item], T] | None = None,
    ) -> Iterator[T]:
        """Dask repeats the work of a worker that dies. `on_crash` gets an item that kills them."""
        from distributed import KilledWorker

        running: deque[tuple[Item, Future]] = deque()

        def submit(item: Item) -> "Future":
            # Dask would search a list or a tuple for tasks, but it leaves a closure alone.
            return self._client.submit(lambda: function(item), pure=False)

        def collect() -> T:
            item, future = running.popleft()
            with contextlib.suppress(KilledWorker):
                self._wait(future)
                return future.result()
            # Dask blames every task that a dead worker had, so this one is tried alone.
            others = [each for each, _ in running]
            self._client.cancel([each for _, each in running])
            running.clear()
            try:
                self._wait(future := submit(item))
                result = future.result()
            except KilledWorker as error:
                if not on_crash:
                    raise OSError("The workers keep dying; they may be out of memory.") from error
                result = on_crash(item)
            running.extend((each, submit(each)) for each in others)
            return result

        for item in items:
            running.append((item, submit(item)))
            while len(running) > TASKS_A_WORKER * self.size:
                yield collect()
        while running:
            yield collect()

    def close(self) -> None:
        self._stack.close()

    def _wait(self, future: "Future") -> None:
        while not future.done():
            with contextlib.suppress(TimeoutError):
                future.exception(SECONDS_TO_WAIT)
            if not future.done():
                self._require_worker(self._client)

    def _require_worker(self, client: "Client") -> None:
        try:
            client.wait_for_workers(1, SECONDS_TO_WAIT)
        except TimeoutError as error:
            raise InputError(f"{self._scheduler or 'The cluster'} has no worker.") from error

    @cached_property
    def _client(self) -> "Client":
        import dask
        import distributed

        self._stack.enter_context(dask.config.set(DASK_SETTINGS))
        if self._workers:
            address = self._stack.enter_context(_start_workers(self._workers))
            return self._stack.enter_context(distributed.Client(address, set_as_default=False))
        try:
            client = distributed.Client(self._scheduler, set_as_default=False, timeout=10)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {self._scheduler}.") from error
        self._stack.enter_context(client)
        self._require_worker(client)
        return client


CURRENT_POOL: contextvars.ContextVar[Pool | None] = contextvars.ContextVar("pool", default=None)


@contextlib.contextmanager
def use_pool(workers: int | None, scheduler: str | None) -> Iterator[None]:
    """Makes a pool the current one, if either is given."""
    with contextlib.ExitStack() as stack:
        if workers or scheduler:
            pool = stack.enter_context(contextlib.closing(Pool(workers, scheduler)))
            stack.callback(CURRENT_POOL.reset, CURRENT_POOL.set(pool))
        yield


def map_with_keys(
    map_items: Callable[[Iterable[Item]], Iterator[T]], pairs: Iterable[tuple[Key, Item]]
) -> Iterator[tuple[Key, T]]:
    """Pairs each result with its item's key, however far ahead `map_items` reads."""
    keys: deque[Key] = deque()

    def take_items() -> Iterator[Item]:
        for key, item in pairs:
            keys.append(key)
            yield item

    for result in map_items(take_items()):
        yield keys.popleft(), result


def _start_workers(count: int) -> contextlib.AbstractContextManager[object]:
    import distributed

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = dict.fromkeys(THREAD_VARIABLES, str(max(1, (cores or 1) // count)))
    return distributed.LocalCluster(
        n_workers=count,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tls",
        security=True,  # Without keys, any user of this machine could run code in the workers.
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        preload=[DISCARD_STDERR],
        silence_logs=logging.CRITICAL,
        env=threads | {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_FORCE_GPU_ALLOW_GROWTH": "true"},
    )
