"""What several rules need, in the words that `skipped` uses."""

from dialtrace.flows.tick import Capability
from dialtrace.rules.case import Case


def connects(case: Case) -> str | None:
    return None if case.has_connects else "a trace with a connect that worked, or several that failed"


def packets(case: Case) -> str | None:
    return connects(case) if case.can_see(Capability.PACKETS) else "a packet capture"


def kernel(case: Case, capability: Capability) -> str | None:
    if case.can_see(capability):
        return connects(case)
    return "a kernel that reports its drops" if case.is_live() else "a live trace"
