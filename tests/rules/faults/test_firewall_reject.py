import pytest

from tests.rules.stories import (
    SERVER,
    diagnose,
    every,
    faults,
    notes,
    timed_out,
    unreachable,
    worked,
)


@pytest.mark.parametrize("error", ["prohibited", "port_unreachable"])
def test_an_icmp_rejection_blames_the_server_and_names_the_firewall(error):
    diagnosis = diagnose(every(5, unreachable, icmp_error=error, icmp_from="192.0.2.1"))
    assert faults(diagnosis) == [("firewall-reject", SERVER)]
    assert diagnosis.findings[0].summary.startswith("A firewall on 192.0.2.1 rejects")


def test_it_absorbs_the_timeouts_that_icmp_rate_limits_cause():
    diagnosis = diagnose(every(5, unreachable, icmp_error="prohibited"), every(5, timed_out, 0.1))
    assert faults(diagnosis) == [("firewall-reject", SERVER)]


def test_a_rule_that_has_been_removed_is_a_note():
    diagnosis = diagnose(every(2, unreachable, end=20, icmp_error="prohibited"), every(2, worked, 20))
    assert (diagnosis.verdict, notes(diagnosis)) == ("healthy", ["firewall-reject"])
