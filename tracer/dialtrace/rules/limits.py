"""What the rules about a full table have in common."""

from collections.abc import Sequence

from dialtrace.rules.case import Case, total
from dialtrace.rules.finding import Severity
from dialtrace.rules.history import ENOUGH, is_recent
from dialtrace.rules.outcome import Outcome
from dialtrace.rules.streaks import Streak


def severity(case: Case, hit: Sequence[Streak]) -> Severity:
    """A burst that was absorbed by a retry or two, or one long past, is only a note."""
    hurt = total(hit) >= ENOUGH or any(s.outcome >= Outcome.REFUSED for s in hit)
    return Severity.FAULT if hurt and is_recent(case, hit) else Severity.NOTE
