"""Tell a lasting failure from a recurring one and from an outage that is over."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from dialtrace.flows.tick import Source
from dialtrace.rules.case import SECOND_US, Case, grouped, total
from dialtrace.rules.rollups import Rollup

# A run of failures, or of successes, that chance gives less often than this marks a real change.
CHANCE = 0.002
# Clients back off for up to a minute (client-go), so a shorter silence says nothing...
QUIET_US = 60 * SECOND_US
# ...and a longer one counts only at several times the longest pause so far.
QUIET_GAPS = 3
# Fewer failures than this can be bad luck, unless they went on for long.
ENOUGH = 3


def span_us(rollups: Sequence[Rollup]) -> int:
    return max(s.active_us for s in rollups) - min(s.first_us for s in rollups)


def longest_gap_us(rollups: Sequence[Rollup]) -> int:
    between = (later.first_us - earlier.last_us for earlier, later in pairwise(rollups))
    return max(max(s.gap_us for s in rollups), max(between, default=0))


def silence_us(case: Case, rollups: Sequence[Rollup]) -> int:
    """How long the trace went on after them."""
    latest = max(rollups, key=lambda s: s.active_us)
    return case.end_us(latest) - latest.active_us


def is_recent(case: Case, rollups: Sequence[Rollup]) -> bool:
    return silence_us(case, rollups) <= max(QUIET_US, QUIET_GAPS * longest_gap_us(rollups))


def rows_after(rollups: Sequence[Rollup], time_us: int) -> int:
    """How many of their rows began after a moment. Within a rollup they are taken as evenly spread."""
    return sum(
        s.rows
        if s.first_us > time_us
        else -(-(s.rows - 1) * (s.last_us - time_us) // (s.last_us - s.first_us))
        for s in rollups
        if s.last_us > time_us
    )


def _overlaps(spans: Sequence[tuple[int, int]], first_us: int, last_us: int) -> bool:
    return any(begin_us < last_us and end_us > first_us for begin_us, end_us in spans)


class History:
    """The failures of one kind at one server, among its successes. Both are earliest first."""

    def __init__(self, case: Case, bad: Sequence[Rollup], good: Sequence[Rollup]) -> None:
        self.case, self.bad, self.good = case, bad, good
        self._bad_by_client = grouped(bad, lambda s: s.client_ip)

    @cached_property
    def _good_by_client(self) -> dict[str, list[Rollup]]:
        return grouped(self.good, lambda s: s.client_ip)

    @staticmethod
    def _moments(good: Sequence[Rollup]) -> list[int]:
        # A connect that needed retries may have begun inside the outage that it outlived.
        return sorted(moment for s in good if not s.retried for moment in (s.first_us, s.last_us))

    @staticmethod
    def _spells(spans: Sequence[tuple[int, int]], successes: list[int]) -> list[tuple[int, int]]:
        """Join the spans of failure that have no success between them."""
        spells: list[tuple[int, int]] = []
        for first_us, last_us in spans:
            if spells and bisect_right(successes, first_us) <= bisect_right(successes, spells[-1][1]):
                spells[-1] = (spells[-1][0], max(last_us, spells[-1][1]))
            else:
                spells.append((first_us, last_us))
        return spells

    @cached_property
    def _spells_by_client(self) -> dict[str, list[tuple[int, int]]]:
        return {
            client: self._spells(
                [(s.first_us, s.last_us) for s in bad], self._moments(self._good_by_client.get(client, []))
            )
            for client, bad in self._bad_by_client.items()
        }

    @cached_property
    def episodes(self) -> int:
        """How many separate times it failed. One client's outage is one, whoever else got through."""
        own = self._spells_by_client.values()
        together = self._spells(sorted(spell for spells in own for spell in spells), self._moments(self.good))
        return max([len(together), *map(len, own)])

    def of_each_client(self) -> Iterator["History"]:
        for client, bad in self._bad_by_client.items():
            yield History(self.case, bad, self._good_by_client.get(client, []))

    @cached_property
    def _worked_us(self) -> dict[str, int]:
        return {client: max(s.last_us for s in good) for client, good in self._good_by_client.items()}

    @cached_property
    def flakiness(self) -> float:
        """The chance that a connect fails, going by the failures that clients got over."""
        recoveries = sum(
            last_us < self._worked_us.get(client, 0)
            for client, spells in self._spells_by_client.items()
            for _, last_us in spells
        )
        recoveries = max(recoveries, self.episodes - 1)  # where each client dials only once
        return min(0.9, (recoveries + 1) / (total(self.good) + 1)) if recoveries else 0.0

    def lasting(
        self, convincing: Callable[[Sequence[Rollup]], bool], background: float = 0.0
    ) -> list[Rollup]:
        """The failures, of one client or of all, that go on to the end and are more than bad luck.

        `background` is how flaky this server's peers are.
        """
        # Whoever runs `check` chooses how many connects are enough, so a target that took none has failed.
        if not self.good and all(self.case.view(s).source == Source.CHECK for s in self.bad):
            return list(self.bad)
        chance = max(self.flakiness, background) if self.good else 0.0

        def holds(run: list[Rollup], among: int) -> bool:
            return (
                total(run) >= (ENOUGH if self.good else 1)
                and chance ** total(run) * among < CHANCE  # among many clients, one is bound to be unlucky
                and convincing(run)
                and is_recent(self.case, run)
            )

        trailing = [s for s in self.bad if s.last_us > self._worked_us.get(s.client_ip, 0)]
        worked_us = max(self._worked_us.values(), default=0)
        if holds([s for s in trailing if s.last_us > worked_us], 1):
            return trailing
        # One client is shut out only if it failed while others were getting through. Otherwise the
        # server was down for all, and this client has not tried since it came back.
        clients = len(self._bad_by_client.keys() | self._good_by_client.keys())
        serving_us = [(s.first_us, s.last_us) for s in self.good if not s.retried]
        found = [
            s
            for run in grouped(trailing, lambda s: s.client_ip).values()
            if holds(run, clients) and _overlaps(serving_us, run[0].first_us, max(s.last_us for s in run))
            for s in run
        ]
        return sorted(found, key=lambda s: s.number)

    @cached_property
    def share(self) -> float:
        """Of the connects from the first failure to the last, those that failed."""
        during = rows_after(self.good, self.bad[0].first_us) - self.successes_since
        return total(self.bad) / (total(self.bad) + during)

    @cached_property
    def successes_since(self) -> int:
        return rows_after(self.good, max(s.last_us for s in self.bad))

    def has_stopped(self, quiet_us: int = QUIET_US) -> bool:
        """Whether failures that came and went have been absent for too long to be merely resting."""
        if not is_recent(self.case, self.bad):
            return True
        rate = min(self.share, self.episodes / (self.episodes + 1))
        return silence_us(self.case, self.bad) > quiet_us and (1 - rate) ** self.successes_since < CHANCE


def enough_answers(run: Sequence[Rollup]) -> bool:
    """For failures that the far end spelled out, which no lost packet can fake."""
    return total(run) >= ENOUGH or (total(run) == 2 and span_us(run) >= 5 * SECOND_US)


def enough_silence(run: Sequence[Rollup]) -> bool:
    """For connects that drew no answer: the fewer there are, the longer they must have lasted."""
    least_s = {1: 10.0, 2: 5.0}.get(total(run), 2.5)
    return span_us(run) >= least_s * SECOND_US or (total(run) >= ENOUGH and any(s.errno for s in run))
