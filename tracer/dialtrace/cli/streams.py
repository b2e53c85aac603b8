"""A command's inputs, some of which may never end, so that Ctrl-C is the usual way to finish with them."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dialtrace.cli.console import warn
from dialtrace.cli.outputs import stop_on_signals
from dialtrace.errors import DialtraceError

if TYPE_CHECKING:
    from dialtrace.cli.options import Wanted
    from dialtrace.cluster.model import Cluster
    from dialtrace.cluster.options import ContextOptions
    from dialtrace.flows.selection import Selection
    from dialtrace.inputs import Inputs

# Ctrl-C reaches the whole pipeline, and a tcpdump without -U writes its first bytes only then.
LAST_BYTES_S = 1.0
MEMORY_ADVICE = "memory_advice"  # in the click context's `meta`: what to say if memory runs out


def _is_fifo(name: str) -> bool:
    try:
        return Path(name).is_fifo()
    except OSError:
        return False  # reading it will say what is wrong


def any_stream(arguments: Sequence[str]) -> bool:
    names = (name for argument in arguments for name in (argument, argument.partition("=")[2]))
    return any(name == "-" or _is_fifo(name) for name in names)


def stop_for(arguments: Sequence[str]) -> AbstractContextManager[threading.Event | None]:
    """A signal finishes a stream. Reading files it interrupts as usual, and there is no event."""
    return stop_on_signals() if any_stream(arguments) else nullcontext()


def open_inputs(
    arguments: Sequence[str], context: ContextOptions, wanted: Wanted, stop: threading.Event | None
) -> tuple[Inputs, Cluster, Selection]:
    """All that the pipeline needs."""
    from dialtrace import pipeline
    from dialtrace.flows.selection import Selection
    from dialtrace.inputs.window import window_of

    inputs = _resolve(arguments, stop)
    advice = click.get_current_context().meta
    advice[MEMORY_ADVICE] = "Give --cluster only what the rules use: Nodes, Pods, Services and Endpoints."
    cluster = pipeline.load_context(inputs, context, warn)
    advice[MEMORY_ADVICE] = _memory_advice(inputs)
    return inputs, cluster, Selection(wanted.ports, *window_of(inputs, wanted.since, wanted.until))


def _memory_advice(inputs: Inputs) -> str:
    from dialtrace.inputs.traces import TraceKind

    kinds = {trace.kind for trace in inputs.traces}
    if kinds == {TraceKind.TEXT}:
        return "Give fewer logs at a time, or only the lines from around the trouble."
    if len(inputs.traces) > 1:
        return "Give fewer nodes at a time, or a shorter window with --since and --until."
    if kinds == {TraceKind.CAPTURE}:
        return "Keep only some ports with --ports, or cut the capture with editcap -A and -B."
    return "Narrow the input with --ports, --since or --until."


def _resolve(arguments: Sequence[str], stop: threading.Event | None) -> Inputs:
    """Telling an input's type waits for its first bytes, which a silent pipe never sends."""
    from dialtrace import inputs

    if stop is None:
        return inputs.resolve(arguments)
    from concurrent.futures import Future, wait

    resolved: Future[Inputs] = Future()

    def work() -> None:
        try:
            resolved.set_result(inputs.resolve(arguments))
        except Exception as error:
            resolved.set_exception(error)

    # An executor's thread would be waited for at exit.
    threading.Thread(target=work, name="first bytes", daemon=True).start()
    while True:
        stopped = stop.is_set()
        if wait([resolved], LAST_BYTES_S).done:
            return resolved.result()
        if stopped:
            raise DialtraceError(
                "stopped before the input had sent anything. Check the command that feeds it; "
                "tcpdump needs -U -w -."
            )
