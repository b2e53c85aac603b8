"""What the rules about a full table have in common."""

from collections.abc import Iterable, Sequence

from dialtrace.flows.outcome import Outcome
from dialtrace.rules.case import SECOND_US, Case, Server, grouped, total
from dialtrace.rules.diagnosis import Severity
from dialtrace.rules.history import ENOUGH, is_recent
from dialtrace.rules.rollups import Rollup

SLACK_US = 10 * SECOND_US  # as long as a client waits


def severity(case: Case, hit: Sequence[Rollup]) -> Severity:
    """A burst that was absorbed by a retry or two, or one that is long over, is only a note."""
    hurt = total(hit) >= ENOUGH or any(s.outcome >= Outcome.REFUSED for s in hit)
    ended_us = max(s.last_us for s in hit)
    worked = (s for server in grouped(hit, case.server_of) for s in server.connected)
    over = not is_recent(case, hit) and any(s.last_us >= ended_us for s in worked)
    return Severity.FAULT if hurt and not over else Severity.NOTE


def unreported(case: Case, hit: Sequence[Rollup], servers: Iterable[Server]) -> list[Rollup]:
    """The kernel does not report every drop, so the table also explains other timeouts while it was full."""
    began_us, ended_us = hit[0].first_us - SLACK_US, max(s.active_us for s in hit) + SLACK_US
    return [
        s
        for server in servers
        for s in server.failed
        if s.outcome == Outcome.UNANSWERED
        and not s.drop_reason
        and began_us <= s.first_us
        and s.last_us <= ended_us
    ]
