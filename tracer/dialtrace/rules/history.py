"""Tell a lasting failure from a recurring one and from an outage that is over."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

from dialtrace.flows.tick import Source
from dialtrace.rules.case import SECOND_US, Case, Server, grouped, in_order, once_per_case, total
from dialtrace.rules.holes import missing_us
from dialtrace.rules.presence import client_is_gone, has_exited, server_is_gone
from dialtrace.rules.rollups import Rollup
from dialtrace.rules.traits import BRIEF_US

# A run of failures, or of successes, that chance gives less often than this marks a real change.
CHANCE = 0.002
# Clients back off for up to a minute (client-go), so a shorter silence says nothing...
QUIET_US = 60 * SECOND_US
# ...and a longer one counts only at several times the longest pause so far.
QUIET_GAPS = 3
# Fewer failures than this can be bad luck, unless they went on for long.
ENOUGH = 3
# Connects that begin this close together are one attempt to reach a server.
TOGETHER_US = SECOND_US // 4


def span_us(rollups: Sequence[Rollup]) -> int:
    return max(s.active_us for s in rollups) - min(s.first_us for s in rollups)


def longest_gap_us(rollups: Sequence[Rollup]) -> int:
    between = (later.first_us - earlier.last_us for earlier, later in pairwise(rollups))
    return max(max(s.gap_us for s in rollups), max(between, default=0))


def silence_us(case: Case, rollups: Sequence[Rollup]) -> int:
    """How long the trace went on after them. A hole in it is no silence."""
    latest = max(rollups, key=lambda s: s.active_us)
    end_us = case.end_us(latest)
    return end_us - latest.active_us - missing_us(case.view(latest), latest.active_us, end_us)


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


def _shows_health_until_us(good: Rollup) -> int:
    """A client that redials opens several connections at once, and needs only one of them to live on."""
    lived_on = good.lasting and not good.stall_side and good.active_us - good.last_us > BRIEF_US
    return good.last_us + TOGETHER_US * lived_on


@once_per_case
def _successes_us(case: Case, server: Server) -> list[int]:
    return sorted(
        moment for s in server.connected if not case.unserved(s) for moment in (s.first_us, s.last_us)
    )


def spells(case: Case, bad: Sequence[Rollup]) -> Iterator[list[Rollup]]:
    """Each server's failures, parted wherever it worked and then stayed well for a while."""
    for server, own in grouped(bad, case.server_of).items():
        worked_us = _successes_us(case, server) if len(own) > 1 else []
        spell, ended_us = own[:1], own[0].active_us
        for rollup in own[1:]:
            between = bisect_left(worked_us, rollup.first_us) - bisect_right(worked_us, spell[-1].last_us)
            if between > 0 and rollup.first_us - ended_us > QUIET_US:
                yield spell
                spell = []
            spell.append(rollup)
            ended_us = max(ended_us, rollup.active_us)
        yield spell


class History:
    """The failures of one kind at one server, among its successes. Both are earliest first."""

    def __init__(self, case: Case, bad: Sequence[Rollup], good: Sequence[Rollup]) -> None:
        self.case, self.bad, self.good = case, bad, good
        self._bad_by_client = grouped(bad, lambda s: s.client_ip)

    @classmethod
    def during(cls, case: Case, spell: Sequence[Rollup]) -> "History":
        """With only the successes that began among the failures."""
        good = case.server_of(spell[0]).connected
        begin, end = (bisect_left(good, s.number, key=lambda s: s.number) for s in (spell[0], spell[-1]))
        return cls(case, spell, good[begin:end])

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

    @cached_property
    def bursts(self) -> int:
        """The episodes, with those that begin within a second of each other taken as one."""
        count, latest_us = 0, -SECOND_US
        for moment in sorted(moment for s in self.bad for moment in (s.first_us, s.last_us)):
            if moment - latest_us >= SECOND_US:
                count, latest_us = count + 1, moment
        return min(count, self.episodes)

    def of_each_client(self) -> Iterator["History"]:
        for client, bad in self._bad_by_client.items():
            yield History(self.case, bad, self._good_by_client.get(client, []))

    @cached_property
    def _worked_us(self) -> dict[str, int]:
        return {
            client: max(map(_shows_health_until_us, good)) for client, good in self._good_by_client.items()
        }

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

    def _unworked(self) -> list[Rollup]:
        """The failures after which their own client never got through."""
        return [s for s in self.bad if s.last_us > self._worked_us.get(s.client_ip, 0)]

    def _has_gone(self, run: Sequence[Rollup]) -> bool:
        """Whether it stopped because one end is no more."""
        if not is_recent(self.case, run):
            return server_is_gone(self.case, run) or all(client_is_gone(self.case, s) for s in run)
        # A server that the context is only too old to list would still be dialled as often as before.
        return (
            bool(self.good)
            and silence_us(self.case, run) > QUIET_GAPS * max(self._usual_gap_us, longest_gap_us(run))
            and server_is_gone(self.case, run)
        )

    @cached_property
    def _usual_gap_us(self) -> int:
        return max(longest_gap_us(self.good), 5 * SECOND_US)

    def _failing_for_all(self) -> list[Rollup]:
        """The failures since anyone last got through."""
        worked_us = max(self._worked_us.values(), default=0)
        run = [s for s in self.bad if s.last_us > worked_us]
        return run if run and not self._has_gone(run) else []

    def _shut_out(self) -> Iterator[list[Rollup]]:
        """Each client that failed while others were getting through, and has not worked since.

        If nobody got through meanwhile, the server was down for all, and is back.
        """
        serving = sorted((s.first_us, s.last_us) for s in self.good if not s.retried)
        until_us = list(accumulate((last_us for _, last_us in serving), max))
        for run in grouped(self._unworked(), lambda s: s.client_ip).values():
            begun = bisect_left(serving, (max(s.last_us for s in run), 0))
            left = not is_recent(self.case, run) and all(has_exited(self.case, s) for s in run)
            if begun and until_us[begun - 1] > run[0].first_us and not left and not self._has_gone(run):
                yield run

    def unrecovered(self) -> list[Rollup]:
        """The failures that were not seen to end, however long ago they were."""
        alone = (s for run in self._shut_out() if total(run) > 1 for s in run)
        return in_order([*self._failing_for_all(), *alone])

    def lasting(
        self, convincing: Callable[[Sequence[Rollup]], bool], background: float = 0.0
    ) -> list[Rollup]:
        """The unrecovered failures, of one client or of all, that are more than bad luck.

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
            )

        clients = len(self._bad_by_client.keys() | self._good_by_client.keys())
        if holds(self._failing_for_all(), 1):
            # Those from an earlier outage, whose clients never tried again, are not part of this one.
            *_, latest = spells(self.case, self._unworked())
            return in_order([*self._failing_for_all(), *latest])
        return in_order(s for run in self._shut_out() if holds(run, clients) for s in run)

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
            return not self._failing_for_all()
        rate = min(self.share, self.episodes / (self.episodes + 1))
        return silence_us(self.case, self.bad) > quiet_us and (1 - rate) ** self.successes_since < CHANCE


def enough_answers(run: Sequence[Rollup]) -> bool:
    """For failures that the far end spelled out, which no lost packet can fake."""
    return total(run) >= ENOUGH or (total(run) == 2 and span_us(run) >= 5 * SECOND_US)


def enough_silence(run: Sequence[Rollup]) -> bool:
    """For connects that drew no answer: the fewer there are, the longer they must have lasted."""
    least_s = {1: 10.0, 2: 5.0}.get(total(run), 2.5)
    return span_us(run) >= least_s * SECOND_US or (total(run) >= ENOUGH and any(s.errno for s in run))
