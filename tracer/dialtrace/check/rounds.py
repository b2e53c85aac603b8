"""Dial every target in rounds, at a limited rate, and yield the results as ticks."""

import os
import selectors
import threading
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from dialtrace.check.attempt import Attempt, Row
from dialtrace.check.targets import Target
from dialtrace.errors import DialtraceError
from dialtrace.flows.handshake import Answer, handshake_of
from dialtrace.flows.schema import SCHEMA, Handshake, no_rows
from dialtrace.flows.tick import Capability, Source, Tick, TraceInfo

MOST_IN_FLIGHT = 200  # under the smallest usual limit on open files
_TICK_S = 0.25


@dataclass(frozen=True)
class Pace:
    count: int
    interval_s: float  # from the start of one round to the start of the next, at least
    timeout_s: float
    connects_a_second: float

    def __post_init__(self) -> None:
        if handshake_of(Answer.NONE, round(self.timeout_s * 1e6)) is not Handshake.TIMEOUT:
            raise DialtraceError(
                "--timeout is too short to tell a dead path from one lost SYN. Give 1s or more."
            )


def run_check(
    targets: Sequence[Target], pace: Pace, stop: threading.Event | None = None
) -> Generator[Tick, None, None]:
    info = TraceInfo(
        Source.CHECK,
        start_us=time.time_ns() // 1000,
        ports=frozenset(target.port for target in targets),
        capabilities=frozenset({Capability.ERRNO}),
    )
    dialler = _Dialler(targets, pace)
    try:
        while dialler.busy and not (stop and stop.is_set()):
            tick = _tick(dialler.run_for(_TICK_S), info)
            info = tick.info
            yield tick
    finally:
        interrupted = dialler.close()
    # That this client has stopped dialling is no fault.
    yield _tick(interrupted, replace(info, exited_pids=frozenset({os.getpid()})))


def _tick(rows: list[Row], info: TraceInfo) -> Tick:
    mine = {"pid": os.getpid(), "comm": "dialtrace"}
    numbered = [row | mine | {"id": number} for number, row in enumerate(rows, info.seen + 1)]
    table = pa.Table.from_pylist(numbered, SCHEMA) if rows else no_rows()
    return Tick(table, no_rows(), replace(info, clock_us=time.time_ns() // 1000, seen=info.seen + len(rows)))


class _Dialler:
    def __init__(self, targets: Sequence[Target], pace: Pace) -> None:
        self._targets = targets
        self._pace = pace
        self._selector = selectors.DefaultSelector()
        self._in_flight: dict[Attempt, None] = {}  # oldest first
        self._dialled = 0
        self._next_dial_s = self._round_s = time.monotonic()

    @property
    def busy(self) -> bool:
        return self._more_to_dial or bool(self._in_flight)

    @property
    def _more_to_dial(self) -> bool:
        return self._dialled < self._pace.count * len(self._targets)

    def run_for(self, span_s: float) -> list[Row]:
        rows: list[Row] = []
        end_s = time.monotonic() + span_s
        while self.busy and (now_s := time.monotonic()) < end_s:
            wake_s = end_s
            if self._more_to_dial and len(self._in_flight) < MOST_IN_FLIGHT:
                if now_s >= self._next_dial_s:
                    rows += self._dial(now_s)
                wake_s = min(wake_s, self._next_dial_s)
            if self._in_flight:
                wake_s = min(wake_s, self._deadline_s(next(iter(self._in_flight))))
            rows += self._collect(wake_s)
        return rows

    def close(self) -> list[Row]:
        with self._selector:
            return [self._land(attempt).interrupt() for attempt in list(self._in_flight)]

    def _dial(self, now_s: float) -> list[Row]:
        place = self._dialled % len(self._targets)
        if place == 0:
            self._round_s = now_s
        self._dialled += 1
        self._next_dial_s = now_s + 1 / self._pace.connects_a_second
        if place == len(self._targets) - 1 and self._more_to_dial:
            self._next_dial_s = max(self._next_dial_s, self._round_s + self._pace.interval_s)
        attempt = Attempt(self._targets[place])
        if not attempt.waiting:
            return [attempt.finish()]
        self._in_flight[attempt] = None
        self._selector.register(attempt.socket, selectors.EVENT_WRITE, attempt)
        return []

    def _collect(self, wake_s: float) -> list[Row]:
        # The time is read first: were this process paused after the poll, answers would count as late.
        now_s = time.monotonic()
        ready = self._selector.select(max(0.0, wake_s - now_s))
        rows = [self._land(key.data).finish() for key, _ in ready]
        late = [attempt for attempt in self._in_flight if self._deadline_s(attempt) <= now_s]
        return rows + [self._land(attempt).give_up() for attempt in late]

    def _deadline_s(self, attempt: Attempt) -> float:
        return attempt.started_s + self._pace.timeout_s

    def _land(self, attempt: Attempt) -> Attempt:
        self._selector.unregister(attempt.socket)
        del self._in_flight[attempt]
        return attempt
