"""Finds the rules, and settles their claims by what each declares that it overrides."""

import importlib
import pkgutil
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter
from typing import Protocol, cast

from dialtrace.rules import faults
from dialtrace.rules.case import Case
from dialtrace.rules.claims import Claim
from dialtrace.rules.diagnosis import Skipped, Unexplained
from dialtrace.rules.rollups import Rollup


class Rule(Protocol):
    """A module in faults/."""

    ID: str
    OVERRIDES: tuple[str, ...]  # the plainer faults that this one causes, and so whatever those override

    def needs(self, case: Case) -> str | None:
        """What it lacks to give a clean bill of health, or None."""

    def claims(self, case: Case) -> Iterable[Claim | Unexplained]: ...


def ranked(rules: Iterable[Rule]) -> dict[Rule, frozenset[str]]:
    """Each rule with the ids of all that override it, and after those."""
    by_id = {rule.ID: rule for rule in sorted(rules, key=lambda rule: rule.ID)}
    direct = {one: [rule.ID for rule in by_id.values() if one in rule.OVERRIDES] for one in by_id}
    above: dict[str, frozenset[str]] = {}
    for one in TopologicalSorter(direct).static_order():
        above[one] = frozenset(direct[one]).union(*(above[other] for other in direct[one]))
    return {by_id[one]: others for one, others in above.items()}


RULES = ranked(
    cast(Rule, importlib.import_module(f"{faults.__name__}.{module.name}"))
    for module in pkgutil.iter_modules(faults.__path__)
)
RULE_IDS = tuple(rule.ID for rule in RULES)
OVERRIDDEN_BY = {rule.ID: others for rule, others in RULES.items()}


@dataclass
class Settlement:
    claims: list[Claim] = field(default_factory=list)
    unexplained: list[Unexplained] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def with_absorbed(claim: Claim, ids: Iterable[str]) -> Claim:
    if claim.finding is None:
        return claim
    absorbed = tuple(sorted({*claim.finding.absorbed, *ids} - {claim.finding.id}))
    return replace(claim, finding=replace(claim.finding, absorbed=absorbed))


def settle(case: Case, set_aside: Set[Rollup], rules: Mapping[Rule, frozenset[str]] = RULES) -> Settlement:
    """Each rule judges what is neither set aside nor accounted for by a rule that overrides it."""
    result, whole = Settlement(), case.without(set_aside)
    made: dict[str, list[Claim]] = {}
    absorbed: dict[Claim, set[str]] = {}
    for rule, above in rules.items():
        stronger = [claim for one in above for claim in made[one]]
        taken = {s for claim in stronger for s in claim.accounts_for}
        said = list(rule.claims(case.without(set_aside | taken) if taken else whole))
        own = made[rule.ID] = [each for each in said if isinstance(each, Claim)]
        result.unexplained += (each for each in said if isinstance(each, Unexplained))
        noted = {s for claim in stronger for s in claim.shows}
        result.claims += (c for c in own if c.is_fault or not c.shows or not noted.issuperset(c.shows))
        if absorbing := [claim for claim in stronger if claim.is_fault and claim.accounts_for]:
            # What it would have blamed, had those faults not been there.
            dismissed = {s for claim in stronger if not claim.is_fault for s in claim.accounts_for}
            alone = rule.claims(case.without(set_aside | dismissed))
            blamed = {s for each in alone if isinstance(each, Claim) and each.is_fault for s in each.shows}
            blamed.difference_update(s for claim in own if claim.is_fault for s in claim.shows)
            for claim in absorbing:
                if not blamed.isdisjoint(claim.accounts_for):
                    absorbed.setdefault(claim, set()).add(rule.ID)
        # A fault can be plain where health could not be shown: every connect failing, say.
        if not any(claim.is_fault for claim in own) and (missing := rule.needs(whole)):
            result.skipped.append(Skipped(rule.ID, missing))
    result.claims = [with_absorbed(c, absorbed[c]) if c in absorbed else c for c in result.claims]
    return result
