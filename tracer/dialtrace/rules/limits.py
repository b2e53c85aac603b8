"""What the rules about a full table have in common."""

from collections.abc import Sequence

from dialtrace.flows.outcome import Outcome
from dialtrace.rules.case import Case, total
from dialtrace.rules.diagnosis import Severity
from dialtrace.rules.history import ENOUGH, is_recent
from dialtrace.rules.rollups import Rollup


def severity(case: Case, hit: Sequence[Rollup]) -> Severity:
    """A burst that was absorbed by a retry or two, or one long past, is only a note."""
    hurt = total(hit) >= ENOUGH or any(s.outcome >= Outcome.REFUSED for s in hit)
    return Severity.FAULT if hurt and is_recent(case, hit) else Severity.NOTE
