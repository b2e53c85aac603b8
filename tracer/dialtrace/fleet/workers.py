"""Where the steps of a join run: on threads of this process, or on a Dask cluster."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol

from dialtrace.inputs.traces import Trace

# Arrow works outside the interpreter lock. Each thread holds a partition, so more would cost memory.
_MOST_THREADS = 3


class Pending(Protocol):
    def result(self) -> Any: ...

    def done(self) -> bool: ...


class Workers(Protocol):
    @property
    def slots(self) -> int:
        """How many steps can run at once."""

    @property
    def stop(self) -> threading.Event | None:
        """Ends the reading of traces early, where steps can be given an event."""

    def submit(self, step: Callable[..., Any], *arguments: Any) -> Pending:
        """An argument that is `Pending` reaches the step as its result."""

    def result(self, pending: Pending) -> Any: ...

    def check(self, pending: Pending) -> None:
        """Raise what a finished step raised, without fetching its result."""


class _Threads:
    def __init__(self, pipes: int) -> None:
        self.slots = min(os.cpu_count() or 1, _MOST_THREADS)
        self.stop: threading.Event | None = threading.Event()
        self.pool = ThreadPoolExecutor(max(self.slots, pipes), "join")

    def submit(self, step: Callable[..., Any], *arguments: Any) -> Pending:
        # Steps start in the order given, so none waits for one that has no thread.
        return self.pool.submit(
            lambda: step(*(a.result() if isinstance(a, Future) else a for a in arguments))
        )

    def result(self, pending: Pending) -> Any:
        return pending.result()

    def check(self, pending: Pending) -> None:
        pending.result()


@contextmanager
def threads(traces: Sequence[Trace]) -> Iterator[Workers]:
    """Each trace that is a pipe gets a thread, so that none of their writers is kept waiting."""
    workers = _Threads(pipes=sum(bool(trace.aliases) for trace in traces))
    try:
        yield workers
    finally:
        if workers.stop:
            workers.stop.set()
        workers.pool.shutdown(cancel_futures=True)
