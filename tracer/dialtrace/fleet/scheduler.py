"""Run the steps of a diagnosis on a Dask cluster."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from dialtrace.errors import DialtraceError, missing_extra
from dialtrace.fleet.workers import Pending, Workers
from dialtrace.inputs.traces import Trace
from dialtrace.store.locations import is_remote

_CONNECT_S = 10
_FIRST_WORKER_S = 30
_WORKERS_NEED = "Each worker needs this version of dialtrace, and the inputs at the same paths or on s3://."


def portable(trace: Trace) -> Trace:
    """The same trace for a process that has another working directory."""
    if trace.aliases:
        raise DialtraceError(
            f"workers cannot read {trace.aliases[0][1]}: it is a pipe or compressed Parquet. "
            "Save it as a plain file, or leave --scheduler out."
        )

    def absolute(location: str) -> str:
        return location if is_remote(location) else os.path.abspath(location)

    return replace(
        trace,
        locations=tuple(map(absolute, trace.locations)),
        segments=tuple(replace(segment, location=absolute(segment.location)) for segment in trace.segments),
    )


class _Sealed:
    """Dask searches lists, tuples and dataclasses for futures, slowly, and rebuilds them. Not this."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _Step:
    def __init__(self, step: Callable[..., Any]) -> None:
        self._step = step

    def __call__(self, *arguments: Any) -> Any:
        if errors := [argument for argument in arguments if isinstance(argument, DialtraceError)]:
            return errors[0]
        try:
            return self._step(*(a.value if isinstance(a, _Sealed) else a for a in arguments))
        except DialtraceError as error:
            return error  # bad input is no reason for a traceback in the worker's log


class _Dask:
    stop: threading.Event | None = None

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self.slots: int = sum(client.nthreads().values())

    def submit(self, step: Callable[..., Any], *arguments: Any) -> Pending:
        from distributed import Future

        sealed = (a if isinstance(a, Future) else _Sealed(a) for a in arguments)
        key = f"dialtrace-{getattr(step, '__name__', 'step').strip('_')}-{os.urandom(16).hex()}"
        pending: Pending = self._client.submit(_Step(step), *sealed, key=key)
        return pending

    def result(self, pending: Pending) -> Any:
        try:
            value = pending.result()
        except (Exception, CancelledError) as error:
            reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
            raise DialtraceError(
                f"the Dask cluster at {self._address} could not finish: {reason}. {_WORKERS_NEED}"
            ) from error
        if isinstance(value, DialtraceError):
            raise DialtraceError(f"on a Dask worker: {value}")
        return value

    def check(self, pending: Pending) -> None:
        self.result(self.submit(_only_errors, pending))


def _only_errors(value: object) -> DialtraceError | None:
    return value if isinstance(value, DialtraceError) else None


@contextmanager
def dask_workers(address: str) -> Iterator[Workers]:
    try:
        import distributed
    except ImportError as error:
        raise missing_extra("--scheduler", "dask") from error
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # what matters is raised
    connect: Callable[..., Any] = distributed.Client
    try:
        client = connect(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise DialtraceError(
            f"cannot reach a Dask scheduler at {address}: {str(error).rstrip('.')}. "
            "Give the address that `dask scheduler` prints, such as tcp://host:8786."
        ) from error
    try:
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_S)
        except TimeoutError as error:
            raise DialtraceError(
                f"the Dask scheduler at {address} has no workers. Start one: dask worker {address}"
            ) from error
        yield _Dask(client, address)
    finally:
        client.close()
