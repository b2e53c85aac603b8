"""Counting and ordering entries, whose times may be missing or on different clocks."""

from collections.abc import Hashable, Iterable, Sequence

from dialtrace.logs.prompts import CLIENTS
from dialtrace.rules.case import grouped
from dialtrace.rules.logged.logbook import Entry


def only(values: Iterable[str | None]) -> str | None:
    distinct = set(values) - {None}
    return distinct.pop() if len(distinct) == 1 else None


def is_typed(entry: Entry) -> bool:
    """Whether a person's command printed it, where a daemon would have tried again."""
    return entry.first_us is None or entry.comm in CLIENTS


def count(entries: Iterable[Entry]) -> int:
    return sum(entry.repeats for entry in entries)


def client_of(entry: Entry) -> Hashable:
    if entry.comm == "kube-apiserver" and not (entry.pod or entry.client_node):
        return entry.comm
    return entry.pod or entry.client_node or (entry.origin, entry.origin_block)


def on_one_clock(one: Entry, other: Entry) -> bool:
    timed = one.last_us is not None and other.last_us is not None
    return timed and (one.time_assumed == other.time_assumed or one[:2] == other[:2])


def is_after(later: Entry, earlier: Entry) -> bool:
    """By the clock where both have one, and else by their order in one text."""
    if on_one_clock(later, earlier) and later.last_us != earlier.last_us:
        return (later.last_us or 0) > (earlier.last_us or 0)
    return later.origin == earlier.origin and (later.last_line, later.id or 0) > (
        earlier.last_line,
        earlier.id or 0,
    )


def in_time(entries: Sequence[Entry]) -> list[Entry]:
    timed = all(entry.first_us is not None for entry in entries)
    return sorted(entries, key=lambda entry: entry.last_us or 0) if timed else list(entries)


def span_us(entries: Iterable[Entry]) -> int:
    clocks = grouped(
        (entry for entry in entries if entry.first_us), lambda entry: entry.time_assumed
    ).values()
    return max(
        (max(e.last_us or 0 for e in own) - min(e.first_us or 0 for e in own) for own in clocks), default=0
    )
