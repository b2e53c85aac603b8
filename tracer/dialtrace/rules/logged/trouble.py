"""What went wrong at each server, and whether it lasts.

An excerpt's end is not the outage's end. Trouble is over when a later line shows the same way working, and
has stopped when the log goes on for long without it. Otherwise it lasts.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

from dialtrace.flows.logged import Callee, Symptom
from dialtrace.logs.checks import CHECKER
from dialtrace.logs.events import EVENT
from dialtrace.rules.case import SECOND_US, grouped
from dialtrace.rules.logged.entries import client_of, count, in_time, is_after, is_typed, span_us
from dialtrace.rules.logged.logbook import Entry
from dialtrace.rules.logged.recovery import OF_THE_CLIENT, mends, successes_for, tables_show_it_back
from dialtrace.rules.logged.text_case import Dialled, TextCase

# A log that goes on this long without the error, and several times its usual pause, has stopped having it.
QUIET_US = 20 * SECOND_US
QUIET_PAUSES = 3
QUIET_ON_DEMAND_US = 120 * SECOND_US  # webhooks and kubelets are dialled only when someone asks
QUIET_AT_MOST_US = 600 * SECOND_US  # for as long again as it lasted, up to this
LONGEST_PAUSE_US = 3600 * SECOND_US
BRIEF_US = 10 * SECOND_US
# In a whole log, trouble must go on this long: a restart refuses for a while, and a failover drops.
RESTART_US = 30 * SECOND_US
FAILOVER_US = 10 * SECOND_US
LEAST_EPISODES = 3  # of timeouts among successes
CHECK_INTERVAL_US = 90 * SECOND_US  # the checker logs each failure, so a longer pause holds a success
# These say less than any other symptom at the same server, the first least of all.
_VAGUE = (Symptom.CUT_OFF, Symptom.NO_REPLY, Symptom.WENT_SILENT, Symptom.NO_CONNECTION)
# One line is enough for these: they do not happen by chance.
_DELIBERATE = frozenset(
    {
        Symptom.BAD_CERTIFICATE,
        Symptom.PROXY_DENIED,
        Symptom.PROXY_FAILED,
        Symptom.NO_ENDPOINTS,
        Symptom.NO_BACKEND,
    }
)
_OF_A_RESTART = frozenset({Symptom.REFUSED, Symptom.CLOSED, Symptom.NO_ENDPOINTS})


class Course(Enum):
    """The first that holds for any client counts."""

    LASTING = auto()
    RECURRING = auto()
    FEW = auto()
    STOPPED = auto()
    OVER = auto()


@dataclass(frozen=True, eq=False)
class Trouble:
    dialled: Dialled
    callee: Callee
    course: Course
    symptom: Symptom
    failures: Sequence[Entry]  # those that took this course
    successes: Sequence[Entry]  # any at this server
    is_reported: bool

    @property
    def host(self) -> str:
        return self.dialled.host or ""


def is_reported(text: TextCase, entry: Entry) -> bool:
    """Whether someone put it forward, under a sentence or a command. A whole log holds ordinary life too."""
    return entry.origin_block != 1 and not text.transcript.is_long(entry.origin, entry.origin_block)


def _episodes(failures: Sequence[Entry], successes: Sequence[Entry]) -> int:
    own = [entry for entry in successes if client_of(entry) == client_of(failures[0])]
    mixed = in_time(sorted([*failures, *own], key=lambda entry: (entry.origin, entry.line)))
    return (not mixed[0].worked) + sum(
        not after.worked
        and (
            before.worked
            or (after.comm == CHECKER and (after.first_us or 0) - (before.last_us or 0) > CHECK_INTERVAL_US)
        )
        for before, after in pairwise(mixed)
    )


def has_stopped(text: TextCase, callee: Callee, failures: Sequence[Entry], least_us: int = QUIET_US) -> bool:
    last = failures[-1]
    end_us = text.transcript.end_us(last.origin, last.origin_block)
    if end_us is None or last.last_us is None or is_typed(last):
        return False
    # Only the latest spell counts: last week's restart is no pause between retries.
    spell = [last]
    for entry in reversed(failures[:-1]):
        if entry.last_us is None or (
            last.symptom is Symptom.REFUSED and (spell[-1].first_us or 0) - entry.last_us > QUIET_AT_MOST_US
        ):
            break
        spell.append(entry)
    lasted_us = last.last_us - (spell[-1].first_us or 0)
    pauses = sorted((after.first_us or 0) - (before.last_us or 0) for after, before in pairwise(spell))
    pause_us = pauses[len(pauses) * 3 // 4] if pauses else 0
    on_demand = callee in (Callee.WEBHOOK, Callee.KUBELET) and lasted_us > BRIEF_US
    least_us = max(least_us, QUIET_ON_DEMAND_US * on_demand)
    return end_us - last.last_us > max(
        least_us, min(QUIET_PAUSES * pause_us, LONGEST_PAUSE_US), min(lasted_us, QUIET_AT_MOST_US)
    )


def _symptom(failures: Sequence[Entry]) -> Symptom:
    """The commonest of those that say most; of two as common, the later."""
    counts: Counter[Symptom] = Counter()
    for entry in reversed(failures):
        counts[entry.symptom] += entry.repeats
    return max(counts, key=lambda one: (_VAGUE.index(one) if one in _VAGUE else len(_VAGUE), counts[one]))


def _course(
    text: TextCase, dialled: Dialled, callee: Callee, failures: list[Entry], successes: list[Entry]
) -> tuple[Course, list[Entry]]:
    # The latest of each kind of success is all that can matter, which keeps this linear.
    latest = {(e.symptom, e.origin, e.comm, client_of(e)): e for e in in_time(successes)}
    recent = list(latest.values())[-50:]
    open_ = [one for one in failures if not any(is_after(s, one) and mends(s, one) for s in recent)]
    symptom = _symptom(failures)
    if symptom is Symptom.WENT_SILENT:  # the client reconnects at once each time, so that proves nothing
        open_ = failures
    episodes = _episodes(failures, successes) if symptom is Symptom.TIMEOUT else 0
    recurs = episodes >= LEAST_EPISODES or (
        episodes > 1 and count(failures) >= LEAST_EPISODES and is_reported(text, failures[0])
    )
    if recurs and count(open_) <= max(2, count(failures) // 2):
        return Course.OVER if has_stopped(
            text, callee, failures, QUIET_AT_MOST_US
        ) else Course.RECURRING, failures
    if not open_ or tables_show_it_back(text, dialled, open_[-1]):
        return Course.OVER, failures
    if callee is Callee.ETCD_PEER and open_[-1].subject in text.etcd_removed:
        return Course.STOPPED, open_
    # A check whose last entry is a failure has an outage open, however old.
    if open_[-1].comm != CHECKER and has_stopped(text, callee, open_):
        return Course.STOPPED, open_
    return Course.LASTING, open_


def _is_whole_log(text: TextCase, failures: Sequence[Entry]) -> bool:
    """As opposed to the lines that someone picked from one."""
    first, last = failures[0], failures[-1]
    if any(
        is_reported(text, entry) or is_typed(entry) or entry.comm in (CHECKER, EVENT) for entry in failures
    ):
        return False
    goes_on_us = (text.transcript.end_us(last.origin, last.origin_block) or 0) - (last.last_us or 0)
    return first.line > 1 or goes_on_us > SECOND_US or last.last_line > 10 * count(failures)


def _is_enough(text: TextCase, callee: Callee, failures: Sequence[Entry]) -> bool:
    symptom, many, typed = _symptom(failures), count(failures), any(map(is_typed, failures))
    reported = any(is_reported(text, entry) for entry in failures)
    if symptom in (Symptom.CONNTRACK_FULL, Symptom.QUEUE_FULL):
        return True
    if _is_whole_log(text, failures) and span_us(failures) < (
        RESTART_US if symptom in _OF_A_RESTART else FAILOVER_US
    ):
        return symptom in OF_THE_CLIENT and many > 1
    if symptom is Symptom.WENT_SILENT:  # every connection goes at once when a server does, and that is once
        return many > 1 and (typed or span_us(failures) > RESTART_US or callee is Callee.ETCD)
    restarts = symptom is Symptom.CLOSED or (symptom is Symptom.REFUSED and callee is not Callee.API)
    if restarts and not (typed and reported):
        most = max(map(count, grouped(failures, lambda entry: entry.origin).values()))  # two logs tell of one
        return most > 2 or (many > 1 and span_us(failures) >= RESTART_US)
    last = failures[-1]
    last_words = (
        reported and last.pod and text.transcript.end_us(last.origin, last.origin_block) == last.last_us
    )
    return many > 1 or symptom in _DELIBERATE or typed or bool(last_words)


def troubles(text: TextCase) -> Iterator[Trouble]:
    for dialled, entries in text.by_dialled.items():
        failures = [e for e in entries if not e.worked and e.symptom is not Symptom.DUPLICATE_SERVER]
        if not failures or (callee := text.callee(dialled)) is None:
            continue
        courses: dict[Course, list[Entry]] = {}
        for own in grouped(failures, lambda entry: (client_of(entry), entry.comm)).values():
            successes = successes_for(text, dialled, callee, own[0])
            course, shown = _course(text, dialled, callee, in_time(own), successes)
            courses.setdefault(course, []).extend(shown)
        lasting = courses.get(Course.LASTING)
        if lasting and not _is_enough(text, callee, lasting):
            courses[Course.FEW] = courses.pop(Course.LASTING)
        course = next(one for one in Course if one in courses)
        shown = courses[course]
        yield Trouble(
            dialled,
            callee,
            course,
            _symptom(shown),
            shown,
            text.successes.get(dialled, []),
            any(is_reported(text, entry) for entry in shown),
        )
