"""Runs a trace into the outputs that the user chose."""

from __future__ import annotations

import errno
import os
import shutil
import signal
import stat
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from dialtrace.cli.console import Notices, say, silence_stdout, warn
from dialtrace.errors import DialtraceError

if TYPE_CHECKING:
    from dialtrace.cluster.model import Cluster
    from dialtrace.cluster.options import ContextOptions
    from dialtrace.flows.tick import Tick, TraceInfo
    from dialtrace.probes.options import ClusterTargets, LiveOptions
    from dialtrace.report.snapshot import Snapshot
    from dialtrace.rules.diagnosis import Diagnosis
    from dialtrace.store.parquet import FlowWriter

__all__ = ["warn"]

EXIT_CODES = {"healthy": 0, "fault": 1, "inconclusive": 3}
TEXT_WIDTH = 80
PORTS_LISTED = 12


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """Turn SIGINT, SIGTERM and a lost terminal into a request to finish."""
    stop = threading.Event()
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)

    def request_stop(*_: object) -> None:
        # A handler runs on the main thread, which may be holding the event's lock inside wait().
        threading.Thread(target=stop.set).start()

    before = {number: signal.signal(number, request_stop) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def chosen_output(output: str | None) -> str:
    on_terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    if output == "tui" and not on_terminal:
        raise DialtraceError("the TUI needs a terminal. Use -o table or -o json, or add -it to kubectl.")
    return output or ("tui" if on_terminal else "table")


def context_files(context: ContextOptions) -> list[Path]:
    return [Path(name) for name in (*context.cluster, context.kubeconfig, context.addresses) if name]


def open_writer(path: Path | None, protected: Sequence[Path]) -> AbstractContextManager[FlowWriter | None]:
    if path is None:
        return nullcontext()
    from dialtrace.files import refuse_overwrite
    from dialtrace.store.parquet import FlowWriter

    if str(path) == "-":
        raise DialtraceError("-w needs the name of a file. For rows on stdout, use -o json.")
    refuse_overwrite(path, protected)
    return FlowWriter(path)


def _started(ticks: Generator[Tick, None, None]) -> Generator[Tick, None, None]:
    """Take the first tick now, so that a source that cannot start fails before anything is drawn."""
    first = [next(ticks)]

    def rest() -> Generator[Tick, None, None]:
        with closing(ticks):
            yield first.pop()
            yield from ticks

    return rest()


def _tracing_line(live: LiveOptions) -> str:
    from dialtrace.flows.ports import CONTROL_PLANE

    if live.ports is None or live.ports == CONTROL_PLANE:
        ports = "the control-plane ports" if live.ports else "all ports"
    else:
        listed = ",".join(map(str, sorted(live.ports)[:PORTS_LISTED]))
        ports = f"port{'s' * (len(live.ports) > 1)} {listed}{',...' * (len(live.ports) > PORTS_LISTED)}"
    return f"tracing {ports} in {', '.join(live.netns) or 'all network namespaces'}; Ctrl-C ends it"


def start_live(
    live: LiveOptions,
    context: ContextOptions,
    *,
    snapshots: bool,
    stop: threading.Event,
    follow: Callable[[Cluster], Callable[[], Cluster]] = lambda first: lambda: first,
) -> tuple[Generator[Tick, None, None], Cluster]:
    """Attach the probes, say so, and read the context. `follow` makes the function that gives the newest."""
    from dialtrace.cluster.load import load_cluster
    from dialtrace.flows.ports import CONTROL_PLANE
    from dialtrace.pipeline import prepare
    from dialtrace.probes.live import trace_live

    named_ports = frozenset() if live.ports is CONTROL_PLANE else live.ports or frozenset()
    load = partial(load_cluster, context, on_node=True, netns=next(iter(live.netns), None), warn=warn)
    # What the user gave may be wrong, and must fail before the trace begins. What the node itself
    # can tell need not delay it.
    given = load() if context_files(context) or context.vips else None
    targets = _Targets(lambda: given, add_ports=not named_ports)
    ticks = _started(trace_live(live, snapshots=snapshots, stop=stop, targets=targets))
    say(_tracing_line(live))
    cluster = given or load()
    targets.cluster = current = follow(cluster)
    return prepare(ticks, current, named_ports=named_ports), cluster


class _Targets:
    """What the context adds to a live trace. The probes ask before every tick."""

    def __init__(self, cluster: Callable[[], Cluster | None], *, add_ports: bool) -> None:
        from dialtrace.probes.options import ClusterTargets

        self.cluster, self._add_ports = cluster, add_ports
        self._known: Cluster | None = None
        self._targets = ClusterTargets()

    def __call__(self) -> ClusterTargets:
        if (cluster := self.cluster()) is not None and cluster is not self._known:
            from dialtrace.cluster.traced_ports import traced_ports

            ports = traced_ports(cluster) if self._add_ports else frozenset()
            self._known = cluster
            self._targets = replace(self._targets, ports=ports, api_names=frozenset(cluster.api_names))
        return self._targets


def written(ticks: Iterator[Tick], writer: FlowWriter) -> Iterator[Tick]:
    for tick in ticks:
        writer.add(tick)
        yield tick
    writer.finish(tick.info)


def print_text(text: str) -> bool:
    """False once nobody is reading."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        # EIO from a device is a terminal that has hung up. From a file it is a failing disk.
        hung_up = error.errno == errno.EIO and stat.S_ISCHR(os.fstat(sys.stdout.fileno()).st_mode)
        if not (hung_up or isinstance(error, BrokenPipeError)):
            raise
        silence_stdout()
        return False
    return True


def print_diagnosis(
    diagnosis: Diagnosis, output: str, traffic: tuple[Snapshot, Cluster] | None = None
) -> int:
    """Returns the exit code. With `traffic`, Markdown and HTML also draw and quote the connections."""
    from dialtrace.report.diagnosis import as_json, as_text

    if output == "text":
        columns, lines = shutil.get_terminal_size()
        print_text(
            as_text(diagnosis, min(TEXT_WIDTH, columns), height=lines if sys.stdout.isatty() else None)
        )
    elif output == "json":
        print_text(as_json(diagnosis))
    else:
        from dialtrace.cluster.model import Cluster
        from dialtrace.report.document import as_document
        from dialtrace.report.snapshot import Snapshot

        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # as the page declares
        print_text(as_document(output, *(traffic or (Snapshot(diagnosis=diagnosis), Cluster()))))
    return EXIT_CODES[diagnosis.verdict]


def _table(ticks: Iterator[Tick], cluster: Cluster) -> str:
    from dialtrace.flows.summary import Summary
    from dialtrace.pipeline import diagnose_ticks
    from dialtrace.report.diagnosis import as_text
    from dialtrace.report.table import as_table

    summary = Summary()
    diagnosis = diagnose_ticks(ticks, cluster, summary.add)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    return f"{as_table(summary, cluster, width).rstrip()}\n\n{as_text(diagnosis, brief=True)}"


def _json(ticks: Iterator[Tick], stop: threading.Event) -> None:
    from dialtrace.report.rows import json_lines

    reading = True
    for tick in ticks:
        if reading and not all(map(print_text, json_lines(tick.final))):
            reading = False
            stop.set()


def present(
    ticks: Generator[Tick, None, None],
    cluster: Cluster,
    *,
    output: str,
    writer: FlowWriter | None,
    stop: threading.Event,
    captures: Mapping[str | None, Sequence[str]],
    protected: Sequence[Path],
    live: bool = False,
) -> None:
    """Consume a trace to its end. `stop` is set when the user has seen enough."""
    notices = Notices()
    latest: list[TraceInfo] = []

    def watched(source: Iterator[Tick]) -> Iterator[Tick]:
        for tick in source:
            latest[:] = [tick.info]
            if output != "tui":
                notices(tick.info)
            yield tick

    with closing(_started(ticks)) as started:
        flow = watched(written(started, writer) if writer else started)
        last_words = ""
        if output == "tui":
            from dialtrace.report.diagnosis import as_text
            from dialtrace_tui.app import run

            last_words = as_text(
                run(flow, cluster, stop=stop, captures=captures, protected=protected, live=live), brief=True
            )
            for info in latest:
                notices(info)
        elif output == "table":
            last_words = _table(flow, cluster)
        elif output == "json":
            _json(flow, stop)
        else:
            for _ in flow:
                pass
    notices.finish()
    print_text(last_words)
