"""What the rules about connects that never left their host have in common."""

from collections.abc import Sequence

from dialtrace.rules import wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import Case
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.comparison import tally
from dialtrace.rules.diagnosis import Evidence
from dialtrace.rules.rollups import Rollup
from dialtrace.text import printable


def never_sent(
    case: Case,
    rule_id: str,
    bad: Sequence[Rollup],
    why: str,
    evidence: list[Evidence],
    *more_steps: str,
    look_for: str,
) -> Claim:
    """For connects that failed before they had a source address: the host stands in for the client."""
    first = bad[0]
    host = printable(first.client_node or first.node or "this host")
    return claim(
        case,
        rule_id,
        f"{host} {why} {wording.servers(case, bad)}: {tally(case, bad, lasting=True)}",
        bad,
        affected=[],
        evidence=evidence,
        next_steps=[
            f"On {host}, look for {look_for}: ip route get {quoted(first.server_ip)}",
            *more_steps,
        ],
    )
