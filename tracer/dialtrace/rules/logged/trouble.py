"""What went wrong at each server, and whether it lasts.

An excerpt's end is not the outage's end. Trouble is over when a later line shows the same way working, and
has stopped when the log goes on for long without it. Otherwise it lasts.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

from dialtrace.flows import ports
from dialtrace.flows.logged import Callee, Symptom
from dialtrace.logs.checks import CHECKER
from dialtrace.logs.events import EVENT
from dialtrace.logs.prompts import KUBECTL
from dialtrace.logs.transcript import block_key
from dialtrace.rules.case import SECOND_US, grouped
from dialtrace.rules.logged.logbook import Entry
from dialtrace.rules.logged.survey import Dialled, Step, Survey, is_typed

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

CONNECT_FAILURES = frozenset(
    {
        Symptom.TIMEOUT,
        Symptom.REFUSED,
        Symptom.NO_ROUTE,
        Symptom.NO_NETWORK,
        Symptom.BARRED,
        Symptom.NO_PORT,
        Symptom.CUT_OFF,
        Symptom.NO_CONNECTION,
    }
)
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
# Another program's success says nothing of these, which hang on the client's own settings.
_OF_THE_CLIENT = frozenset(
    {Symptom.BAD_CERTIFICATE, Symptom.TLS_ERROR, Symptom.PROXY_DENIED, Symptom.PROXY_FAILED}
)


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


def is_reported(survey: Survey, entry: Entry) -> bool:
    """Whether someone put it forward, under a sentence or a command. A whole log holds ordinary life too."""
    return entry.origin_block != 1 and block_key(*entry[:2]) not in survey.transcript.long_blocks


def count(entries: Iterable[Entry]) -> int:
    return sum(entry.repeats for entry in entries)


def client_of(entry: Entry) -> Hashable:
    if entry.comm == "kube-apiserver" and not (entry.pod or entry.client_node):
        return entry.comm
    return entry.pod or entry.client_node or (entry.origin, entry.origin_block)


def _on_one_clock(one: Entry, other: Entry) -> bool:
    timed = one.last_us is not None and other.last_us is not None
    return timed and (one.time_assumed == other.time_assumed or one[:2] == other[:2])


def is_after(later: Entry, earlier: Entry) -> bool:
    """By the clock where both have one, and else by their order in one text."""
    if _on_one_clock(later, earlier) and later.last_us != earlier.last_us:
        return (later.last_us or 0) > (earlier.last_us or 0)
    return later.origin == earlier.origin and (later.last_line, later.id or 0) > (
        earlier.last_line,
        earlier.id or 0,
    )


def in_time(entries: Sequence[Entry]) -> list[Entry]:
    timed = all(entry.first_us is not None for entry in entries)
    return sorted(entries, key=lambda entry: entry.last_us or 0) if timed else list(entries)


def _mends(success: Entry, failure: Entry) -> bool:
    """Whether this success, at the same server, would show that failure to be over if it came later."""
    if success.symptom is Symptom.ACCEPTED and failure.symptom not in CONNECT_FAILURES:
        return False
    same_client = client_of(success) == client_of(failure)
    if failure.symptom in _OF_THE_CLIENT:
        return same_client and success.comm == failure.comm
    if failure.callee is Callee.ETCD_PEER and success.callee is Callee.ETCD:
        return failure.symptom is Symptom.REFUSED  # it runs again, though it may still be cut off from one
    if failure.symptom is Symptom.REFUSED and not same_client:
        # A server that is down is down for all. But one host may be refused while another is let in.
        elsewhere = success.client_node and failure.client_node and success.client_node != failure.client_node
        return _on_one_clock(success, failure) or not (elsewhere or success.last_us)
    return same_client or (
        _on_one_clock(success, failure) and _is_nameless(success) and _is_nameless(failure)
    )


def _is_nameless(entry: Entry) -> bool:
    return not (entry.client_node or entry.pod)


def _tables_show_it_back(survey: Survey, dialled: Dialled, failure: Entry) -> bool:
    """Further down, kubectl works with the one API server that refused, or the refused kubelet is Ready."""
    if failure.symptom is not Symptom.REFUSED or failure.callee is not Callee.API:
        return False
    nodes = survey.case.cluster.nodes
    masters = [node for node in nodes if node.control_plane]
    is_sole = len(masters) == 1 and (
        dialled.host in masters[0].internal_ips or masters[0].name == failure.client_node
    )
    ready = [
        node
        for node in nodes
        if node.ready and node.name == failure.client_node and failure.comm == "kubelet"
    ]
    rows = (
        survey.transcript.cited.get(node.name, ("", 0)) for node in [*ready, *(masters if is_sole else ())]
    )
    return dialled.port == ports.API and any(
        origin == failure.origin and line > failure.last_line for origin, line in rows
    )


def _successes_for(survey: Survey, dialled: Dialled, callee: Callee, sample: Entry) -> list[Entry]:
    """Those that could bear on this client's failures here."""
    places = [dialled]
    if callee is Callee.ETCD_PEER:
        places.append(dialled._replace(port=2379))
    if dialled.step is Step.BACKEND:  # any server that comes up ends its backend's want of one
        places += (one for one in survey.backends if (one.host or "").startswith(f"{dialled.host}/"))
    if dialled.step is Step.LOOKUP:
        places += survey.by_name.get(dialled.host or "", [])
    found = [entry for place in places for entry in survey.successes.get(place, [])]
    # "Successfully registered node" names no server, and speaks for its own program only.
    for entry in (
        survey.successes.get(Dialled(Step.CONNECT, None, None, callee), [])
        if dialled.host or dialled.step is not Step.CONNECT
        else ()
    ):
        both_by_hand = entry.comm == sample.comm == KUBECTL and not sample.pod
        may_be_one = sample.symptom is Symptom.REFUSED and _is_nameless(entry) and _is_nameless(sample)
        if (
            entry.comm == sample.comm and (client_of(entry) == client_of(sample) or may_be_one)
        ) or both_by_hand:
            found.append(entry)
    return found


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


def has_stopped(survey: Survey, callee: Callee, failures: Sequence[Entry], least_us: int = QUIET_US) -> bool:
    last = failures[-1]
    end_us = survey.transcript.ends.get(block_key(last.origin, last.origin_block))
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
    survey: Survey, dialled: Dialled, callee: Callee, failures: list[Entry], successes: list[Entry]
) -> tuple[Course, list[Entry]]:
    # The latest of each kind of success is all that can matter, which keeps this linear.
    latest = {(e.symptom, e.origin, e.comm, client_of(e)): e for e in in_time(successes)}
    recent = list(latest.values())[-50:]
    open_ = [one for one in failures if not any(is_after(s, one) and _mends(s, one) for s in recent)]
    symptom = _symptom(failures)
    if symptom is Symptom.WENT_SILENT:  # the client reconnects at once each time, so that proves nothing
        open_ = failures
    episodes = _episodes(failures, successes) if symptom is Symptom.TIMEOUT else 0
    recurs = episodes >= LEAST_EPISODES or (
        episodes > 1 and count(failures) >= LEAST_EPISODES and is_reported(survey, failures[0])
    )
    if recurs and count(open_) <= max(2, count(failures) // 2):
        return Course.OVER if has_stopped(
            survey, callee, failures, QUIET_AT_MOST_US
        ) else Course.RECURRING, failures
    if not open_ or _tables_show_it_back(survey, dialled, open_[-1]):
        return Course.OVER, failures
    # A check whose last entry is a failure has an outage open, however old.
    if open_[-1].comm != CHECKER and has_stopped(survey, callee, open_):
        return Course.STOPPED, open_
    return Course.LASTING, open_


def span_us(entries: Iterable[Entry]) -> int:
    clocks = grouped(
        (entry for entry in entries if entry.first_us), lambda entry: entry.time_assumed
    ).values()
    return max(
        (max(e.last_us or 0 for e in own) - min(e.first_us or 0 for e in own) for own in clocks), default=0
    )


def _is_whole_log(survey: Survey, failures: Sequence[Entry]) -> bool:
    """As opposed to the lines that someone picked from one."""
    first, last = failures[0], failures[-1]
    if any(
        is_reported(survey, entry) or is_typed(entry) or entry.comm in (CHECKER, EVENT) for entry in failures
    ):
        return False
    goes_on_us = survey.transcript.ends.get(block_key(*last[:2]), 0) - (last.last_us or 0)
    return first.line > 1 or goes_on_us > SECOND_US or last.last_line > 10 * count(failures)


def _is_enough(survey: Survey, callee: Callee, failures: Sequence[Entry]) -> bool:
    symptom, many, typed = _symptom(failures), count(failures), any(map(is_typed, failures))
    reported = any(is_reported(survey, entry) for entry in failures)
    if symptom in (Symptom.CONNTRACK_FULL, Symptom.QUEUE_FULL):
        return True
    if _is_whole_log(survey, failures) and span_us(failures) < (
        RESTART_US if symptom in _OF_A_RESTART else FAILOVER_US
    ):
        return symptom in _OF_THE_CLIENT and many > 1
    if symptom is Symptom.WENT_SILENT:  # every connection goes at once when a server does, and that is once
        return many > 1 and (typed or span_us(failures) > RESTART_US or callee is Callee.ETCD)
    restarts = symptom is Symptom.CLOSED or (symptom is Symptom.REFUSED and callee is not Callee.API)
    if restarts and not (typed and reported):
        most = max(map(count, grouped(failures, lambda entry: entry.origin).values()))  # two logs tell of one
        return most > 2 or (many > 1 and span_us(failures) >= RESTART_US)
    last = failures[-1]
    last_words = reported and last.pod and survey.transcript.ends.get(block_key(*last[:2])) == last.last_us
    return many > 1 or symptom in _DELIBERATE or typed or bool(last_words)


def troubles(survey: Survey) -> Iterator[Trouble]:
    for dialled, entries in survey.by_dialled.items():
        failures = [e for e in entries if not e.worked and e.symptom is not Symptom.DUPLICATE_SERVER]
        if not failures or (callee := survey.callee(dialled)) is None:
            continue
        courses: dict[Course, list[Entry]] = {}
        for own in grouped(failures, lambda entry: (client_of(entry), entry.comm)).values():
            successes = _successes_for(survey, dialled, callee, own[0])
            course, shown = _course(survey, dialled, callee, in_time(own), successes)
            courses.setdefault(course, []).extend(shown)
        lasting = courses.get(Course.LASTING)
        if lasting and not _is_enough(survey, callee, lasting):
            courses[Course.FEW] = courses.pop(Course.LASTING)
        course = next(one for one in Course if one in courses)
        shown = courses[course]
        yield Trouble(
            dialled,
            callee,
            course,
            _symptom(shown),
            shown,
            survey.successes.get(dialled, []),
            any(is_reported(survey, entry) for entry in shown),
        )
