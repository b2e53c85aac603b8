"""Try every target in rounds, at a limited rate, and yield the results as ticks."""

import heapq
import os
import selectors
import threading
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from dialtrace.check.attempt import Attempt, AttemptResult, Row
from dialtrace.check.resolving import resolve
from dialtrace.check.tally import TargetTally
from dialtrace.check.targets import Target, resolved
from dialtrace.errors import DialtraceError
from dialtrace.flows.checked import COMM, CheckStage
from dialtrace.flows.handshake import Answer, handshake_of
from dialtrace.flows.lookups import LOOKUP_SCHEMA
from dialtrace.flows.schema import SCHEMA, Handshake, no_rows
from dialtrace.flows.tick import Capability, Source, Tick, TraceInfo

MOST_IN_FLIGHT = 200  # under the smallest usual limit on open files
_TICK_S = 0.25


@dataclass(frozen=True)
class Pace:
    count: int
    interval_s: float  # between the starts of two tries at one target, at least
    timeout_s: float  # for each stage
    connects_a_second: float

    def __post_init__(self) -> None:
        if handshake_of(Answer.NONE, round(self.timeout_s * 1e6)) is not Handshake.TIMEOUT:
            raise DialtraceError(
                "--timeout is too short to tell a dead path from one lost SYN. Give 1s or more."
            )


class Check:
    """Run `ticks` to its end. Then `tallies` has each target's result."""

    def __init__(self, targets: Sequence[Target], pace: Pace, stop: threading.Event | None = None) -> None:
        self._targets, self._pace, self._stop = targets, pace, stop or threading.Event()
        self.tallies: list[TargetTally] = []

    def ticks(self) -> Generator[Tick, None, None]:
        info = TraceInfo(
            Source.CHECK,
            start_us=time.time_ns() // 1000,
            ports=frozenset(target.port for target in self._targets),
            capabilities=frozenset({Capability.ERRNO}),
        )
        if any(target.speaks_tls for target in self._targets):
            info = replace(info, capabilities=info.capabilities | {Capability.PAYLOAD})
        if lookups := self._resolve():
            info = replace(info, capabilities=info.capabilities | {Capability.LOOKUPS})
            yield replace(_tick([], info), lookups=pa.Table.from_pylist(_signed(lookups, 1), LOOKUP_SCHEMA))
        dialler = _Dialler([tally for tally in self.tallies if not tally.target.is_name], self._pace)
        try:
            while dialler.busy and not self._stop.is_set():
                tick = _tick(dialler.run_for(_TICK_S), info)
                info = tick.info
                yield tick
        finally:
            interrupted = dialler.close()
        # That this client has stopped dialling is no fault.
        yield _tick(interrupted, replace(info, exited_pids=frozenset({os.getpid()})))

    def _resolve(self) -> list[Row]:
        """Open a tally for each address, and for each name that failed. Returns the lookups."""
        names = list(dict.fromkeys(target.address for target in self._targets if target.is_name))
        resolutions = resolve(names, self._pace.interval_s, self._pace.timeout_s, self._stop)
        for target in self._targets:
            if not target.is_name:
                self.tallies.append(TargetTally(target))
                continue
            resolution = resolutions[target.address]
            if resolution.failures or not resolution.addresses:
                tally = TargetTally(target, worked=int(bool(resolution.addresses)))
                tally.failures.update((CheckStage.RESOLVE, why) for why in resolution.failures)
                self.tallies.append(tally)
            self.tallies += map(TargetTally, resolved(target, resolution.addresses))
        return [row for resolution in resolutions.values() for row in resolution.rows]


def _signed(rows: list[Row], first_id: int) -> list[Row]:
    return [
        row | {"pid": os.getpid(), "comm": COMM, "id": number} for number, row in enumerate(rows, first_id)
    ]


def _tick(rows: list[Row], info: TraceInfo) -> Tick:
    table = pa.Table.from_pylist(_signed(rows, info.seen + 1), SCHEMA) if rows else no_rows()
    return Tick(table, no_rows(), replace(info, clock_us=time.time_ns() // 1000, seen=info.seen + len(rows)))


@dataclass(eq=False)
class _Turn:
    """One target's place in the rounds."""

    tally: TargetTally
    place: int
    due_s: float = 0.0
    dialled: int = 0
    queued: bool = False
    cleartext: bool | None = None  # None until TLS has worked, or a try without it has been made


class _Dialler:
    def __init__(self, tallies: Sequence[TargetTally], pace: Pace) -> None:
        self._turns = [_Turn(tally, place) for place, tally in enumerate(tallies)]
        self._pace = pace
        self._selector = selectors.DefaultSelector()
        self._in_flight: dict[Attempt, _Turn] = {}
        self._queue: list[tuple[float, int]] = []  # when, and whose place
        self._next_dial_s = time.monotonic()
        for turn in self._turns:
            self._enqueue(turn)

    @property
    def busy(self) -> bool:
        return bool(self._queue or self._in_flight)

    def run_for(self, span_s: float) -> list[Row]:
        rows: list[Row] = []
        end_s = time.monotonic() + span_s
        while self.busy and (now_s := time.monotonic()) < end_s:
            wake_s = min([end_s, *map(self._deadline_s, self._in_flight)])
            if self._queue and len(self._in_flight) < MOST_IN_FLIGHT:
                due_s = max(self._next_dial_s, self._queue[0][0])
                if now_s >= due_s:
                    rows += self._dial(self._turns[heapq.heappop(self._queue)[1]])
                wake_s = min(wake_s, due_s)
            rows += self._collect(wake_s)
        return rows

    def close(self) -> list[Row]:
        with self._selector:
            return [row for each in list(self._in_flight) for row in self._land(each, each.interrupt())]

    def _enqueue(self, turn: _Turn) -> None:
        if not turn.queued and turn.dialled < turn.tally.wanted(self._pace.count):
            turn.queued = True
            heapq.heappush(self._queue, (turn.due_s, turn.place))

    def _dial(self, turn: _Turn) -> list[Row]:
        attempt = Attempt(turn.tally.target, cleartext=bool(turn.cleartext))
        self._next_dial_s = attempt.stage_began_s + 1 / self._pace.connects_a_second
        turn.due_s = attempt.stage_began_s + self._pace.interval_s
        turn.dialled += 1
        turn.queued = False
        self._enqueue(turn)
        self._in_flight[attempt] = turn
        self._selector.register(attempt.socket, attempt.awaits, attempt)
        return [] if attempt.waiting else self._step(attempt)

    def _collect(self, wake_s: float) -> list[Row]:
        # The time is read first: were this process paused after the poll, answers would count as late.
        now_s = time.monotonic()
        ready = self._selector.select(max(0.0, wake_s - now_s))
        rows = [row for key, _ in ready for row in self._step(key.data)]
        late = [attempt for attempt in self._in_flight if self._deadline_s(attempt) <= now_s]
        return rows + [row for attempt in late for row in self._land(attempt, attempt.give_up())]

    def _step(self, attempt: Attempt) -> list[Row]:
        if result := attempt.step():
            return self._land(attempt, result)
        self._selector.modify(attempt.socket, attempt.awaits, attempt)
        return []

    def _deadline_s(self, attempt: Attempt) -> float:
        return attempt.stage_began_s + self._pace.timeout_s

    def _land(self, attempt: Attempt, result: AttemptResult) -> list[Row]:
        self._selector.unregister(attempt.socket)
        attempt.socket.close()
        turn = self._in_flight.pop(attempt)
        if result.try_cleartext and turn.cleartext is not False:
            # Only the guess was wrong, so this try does not count.
            turn.cleartext = True
            turn.dialled -= 1
            rows = []
        else:
            guessed_wrong = turn.cleartext and not turn.tally.worked and not result.row.get("http_status")
            if guessed_wrong or result.row.get("tls") == "established":
                turn.cleartext = False
            turn.tally.add(result)
            rows = [result.row]
        self._enqueue(turn)
        return rows
