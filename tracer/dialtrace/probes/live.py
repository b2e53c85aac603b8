"""The live source: probe events in, ticks out."""

import os
import socket
import threading
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack
from dataclasses import replace
from typing import BinaryIO

import pyarrow as pa

from dialtrace.errors import DialtraceError
from dialtrace.flows.batches import to_lookups, to_table
from dialtrace.flows.ports import CONTROL_PLANE
from dialtrace.flows.schema import Handshake
from dialtrace.flows.tick import Source, Tick, TraceInfo
from dialtrace.probes import events, hooks
from dialtrace.probes._tracker import ProbeTracker
from dialtrace.probes.attachment import Attachment
from dialtrace.probes.namespaces import named_namespaces
from dialtrace.probes.options import ClusterTargets, LiveOptions
from dialtrace.probes.pods import PodNames
from dialtrace.probes.processes import ExitWatch, socket_owners
from dialtrace.probes.survey import Surveyor

MAX_FLOWS = 100_000  # about 70 MB when all are in use

# With these first labels, and whatever follows, a name is the API's even where the context does not say so.
_API_NAMES = frozenset({"api", "api-int", "kubernetes.default"})
_EVERY_NAME = ""

_BUFFER_VARIABLE = "DIALTRACE_BUFFER_KIB"
_BUFFER_KIB, _LARGEST_BUFFER_KIB = 8192, 1 << 20  # the default holds about 8,000 local connections

_TICK_S, _IDLE_TICK_S = 0.25, 1.0
_TICK_PER_OPEN_ROW_S, _LONGEST_TICK_S = 50e-6, 2.0  # a large snapshot is taken less often
_EXIT_CHECK_S = 2.0
_RECOVERY_S = 10.0  # between searches for the sockets that lost events would have told of


def trace_live(
    options: LiveOptions,
    *,
    snapshots: bool = False,
    stop: threading.Event | None = None,
    targets: Callable[[], ClusterTargets] = ClusterTargets,
    event_log: BinaryIO | None = None,
) -> Generator[Tick, None, None]:
    """Trace until `stop` or the duration. The first tick comes once the probes are attached.

    `event_log` gets all that the tracker is told, which `ProbeTracker.feed` replays without root.
    """
    stop = stop or threading.Event()
    with ExitStack() as stack:
        trace = _LiveTrace(stack, options, targets, event_log)
        deadline = time.monotonic() + (float("inf") if options.duration_s is None else options.duration_s)
        while True:
            tick = trace.tick(snapshots)
            yield tick
            pause_s = min(_TICK_S + tick.open.num_rows * _TICK_PER_OPEN_ROW_S, _LONGEST_TICK_S)
            if not _await_news(trace, stop, deadline, pause_s):
                break
        last = trace.finish()
    yield last


def _await_news(trace: "_LiveTrace", stop: threading.Event, deadline: float, pause_s: float) -> bool:
    """False when it is time to end."""
    idle_tick_due = time.monotonic() + _IDLE_TICK_S
    while not stop.wait(max(0.0, min(pause_s, deadline - time.monotonic()))) and time.monotonic() < deadline:
        if trace.has_news() or time.monotonic() >= idle_tick_due:
            return True
    return False


class _LiveTrace:
    def __init__(
        self,
        stack: ExitStack,
        options: LiveOptions,
        targets: Callable[[], ClusterTargets],
        event_log: BinaryIO | None,
    ) -> None:
        self._probes = probes = Attachment(stack, options, buffer_bytes())
        self._targets = targets
        self._names = _API_NAMES | {_EVERY_NAME} if options.all_lookups else _API_NAMES
        ports = options.ports and options.ports | targets().ports
        chosen = named_namespaces(options.netns) if options.netns else None
        self._event_log = event_log
        self._tracker = tracker = ProbeTracker(events.port_bits(ports), MAX_FLOWS, event_log is not None)
        stack.callback(tracker.finish)
        try:
            tracker.connect(probes.loaded.maps["events"], probes.loaded.buffer_bytes, probes.loaded.perf_cpus)
        except OSError as error:
            raise DialtraceError(
                f"cannot map the probes' buffer: {error.strerror}. Try a smaller {_BUFFER_VARIABLE}"
            ) from error
        tracker.feed(events.reason_events(probes.reasons) + events.name_events(self._names))
        if probes.reads_payload:
            every_proxy = ports is None or ports >= CONTROL_PLANE
            tracker.feed(events.event(events.EventKind.READS_PAYLOAD, state=every_proxy))
        self._surveyor = Surveyor(tracker, chosen, probes.exchanges)
        self._pods, self._exits = PodNames(), ExitWatch()
        owners = socket_owners()
        start_us = time.time_ns() // 1000
        probes.start(ports, chosen)
        self._surveyor.survey_all(owners)
        tracker.start()
        self._exit_check_due = self._recovery_due = 0.0
        self._lost_at_recovery, self._has_finished = 0, False
        self._notices = probes.notices + tuple(
            f"using {probes.loader}, because with {name}: {why}" for name, why in probes.passed_over.items()
        )
        self._info = TraceInfo(
            Source.LIVE,
            node=socket.gethostname(),
            start_us=start_us,
            ports=ports,
            capabilities=hooks.capabilities(probes.attached),
        )

    def _follow_targets(self) -> None:
        targets, ports = self._targets(), self._info.ports
        if names := targets.api_names - self._names:
            self._tracker.feed(events.name_events(names))
            self._names |= names
        if ports is not None and (added := targets.ports - ports):
            self._tracker.feed(events.port_events(added))
            self._probes.add_ports(added)
            self._surveyor.survey_all(socket_owners())
            self._info = replace(self._info, ports=ports | added)

    def has_news(self) -> bool:
        lost = self._info.lost.get("events", 0)
        if lost > self._lost_at_recovery and time.monotonic() >= self._recovery_due:
            self._surveyor.survey_all(socket_owners())
            self._lost_at_recovery, self._recovery_due = lost, time.monotonic() + _RECOVERY_S
            return True
        return self._surveyor.survey_if_due() or self._tracker.news() != self._info.seen

    def tick(self, snapshot: bool) -> Tick:
        if not self._has_finished:
            self._follow_targets()
        final_rows, open_rows, (clock_us, seen, evicted, unallocated, left_out) = self._tracker.take(snapshot)
        lookups = to_lookups(self._tracker.take_lookups())
        if self._event_log:
            self._event_log.write(self._tracker.take_recording())
        if seen != self._info.seen or self._info.clock_us is None:
            self._pods.refresh()
        final, still_open = self._pods.apply(to_table(final_rows)), self._pods.apply(to_table(open_rows))
        if not self._has_finished:
            self._probes.borrow_system_calls(needed=_lacks_an_errno(final))
        self._exits.add(final)
        if time.monotonic() >= self._exit_check_due:
            self._exits.check()
            self._exit_check_due = time.monotonic() + _EXIT_CHECK_S
        lost = {"events": self._probes.lost_events(), "evicted": evicted, "out_of_memory": unallocated}
        self._info = replace(
            self._info,
            clock_us=clock_us,
            addresses=self._surveyor.addresses,
            exited_pids=self._exits.exited,
            vrrp_addresses=self._tracker.vrrp_addresses(),
            seen=seen,
            skipped={"lookups_over_the_limit": left_out} if left_out else {},
            lost={reason: count for reason, count in lost.items() if count},
            warnings=self._notices + self._surveyor.warnings,
        )
        return Tick(final, still_open, self._info, self._pods.apply(lookups))

    def finish(self) -> Tick:
        self._surveyor.survey_known()
        self._probes.detach()
        self._has_finished = True
        self._tracker.finish()
        self._exit_check_due = 0.0
        return self.tick(snapshot=False)


def _lacks_an_errno(rows: pa.Table) -> bool:
    return Handshake.LOCAL_ERROR in rows["handshake"].filter(rows["errno"].is_null()).unique().to_pylist()


def buffer_bytes() -> int:
    text = os.environ.get(_BUFFER_VARIABLE, str(_BUFFER_KIB))
    if not text.isdecimal() or not 0 < int(text) <= _LARGEST_BUFFER_KIB:
        raise DialtraceError(
            f"{_BUFFER_VARIABLE} is {text!r}. Set it to a number from 1 to {_LARGEST_BUFFER_KIB}"
        )
    return max(os.sysconf("SC_PAGESIZE"), 1 << (int(text) * 1024 - 1).bit_length())
