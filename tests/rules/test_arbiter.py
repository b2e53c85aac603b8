import itertools
from dataclasses import dataclass

import pytest

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.rules.arbiter import RULE_IDS, RULES, ranked, settle
from dialtrace.rules.case import Case
from dialtrace.rules.claims import claim
from dialtrace.rules.diagnosis import Severity
from dialtrace.rules.rollups import listed, roll_up
from tests.rows import tick
from tests.rules.stories import CLIENT, LIVE, PEER, SERVER, VIP, diagnose, every, faults, timed_out, worked


@dataclass(frozen=True)
class Blames:
    """A rule that claims every failure at some addresses."""

    ID: str
    addresses: tuple
    OVERRIDES: tuple = ()
    severity: Severity = Severity.FAULT

    def needs(self, case):
        return None

    def claims(self, case):
        if bad := case.unclaimed(s for s in case.rollups if s.server_ip in self.addresses):
            yield claim(case, self.ID, "", bad, severity=self.severity)


def settled(*rules):
    whole = tick([*every(5, timed_out), *every(5, timed_out, server_ip=PEER)])
    case = Case(listed(roll_up(whole.final)), whole.info, Cluster(), Names(Cluster()))
    findings = (each.finding for each in settle(case, frozenset(), ranked(rules)).claims)
    return {(f.id, tuple(culprit.address for culprit in f.culprits), f.absorbed) for f in findings}


def test_the_order_in_which_rules_are_listed_changes_nothing():
    rules = [
        Blames("top", (SERVER,), ("middle",)),
        Blames("middle", (SERVER,), ("plain",)),
        Blames("plain", (SERVER, PEER)),
    ]
    for order in itertools.permutations(rules):
        assert settled(*order) == {("top", (SERVER,), ("middle", "plain")), ("plain", (PEER,), ())}


def test_a_note_absorbs_nothing():
    assert settled(Blames("top", (SERVER,), ("plain",), Severity.NOTE), Blames("plain", (SERVER,))) == {
        ("top", (SERVER,), ()),
        ("plain", (SERVER,), ()),
    }


def test_a_fault_absorbs_only_what_it_declares():
    assert len(settled(Blames("one", (SERVER,)), Blames("other", (SERVER,)))) == 2


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.ID)
def test_a_rule_overrides_only_rules_that_exist(rule):
    assert set(rule.OVERRIDES) <= set(RULE_IDS)


def test_a_finding_says_what_it_absorbed():
    reflected = every(6, timed_out, server_ip=VIP, backend_ip=CLIENT)
    (finding,) = diagnose(reflected, every(2, worked, 1, server_ip=VIP, backend_ip=PEER)).findings
    assert (finding.id, finding.absorbed) == ("lb-hairpin", ("intermittent-timeouts", "stale-backend"))


@pytest.mark.parametrize("drops_at", [(0, 700), (690, 695, 700), (0, 350, 700)])
def test_a_few_drops_by_a_full_table_do_not_hide_another_servers_outage(drops_at):
    blips = [worked(second, limit_hit="conntrack", syn_retries=1) for second in drops_at]
    outage = every(2, timed_out, end=720, server_ip=PEER, server_port=10250)
    assert ("port-filtered", PEER) in faults(diagnose(blips, every(2, worked, 1, 720), outage, **LIVE))
