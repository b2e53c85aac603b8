from dataclasses import replace

import pytest

from dialtrace.cluster.model import ApiLocation
from tests.rules.sessions import API, CLUSTER, RESOLVER, answered, diagnose, lookup
from tests.rules.stories import OTHER_CLIENT, every, faults, notes, worked

FAULT = [("dns-failure", RESOLVER)]


@pytest.mark.parametrize("result", ["nxdomain", "servfail", "refused", "unanswered", "no_data"])
@pytest.mark.parametrize("cluster", [None, CLUSTER])
def test_lookups_that_keep_failing_blame_the_resolver(result, cluster):
    found = diagnose(every(5, lookup, end=20), every(5, lookup, start=20, result=result), cluster=cluster)
    assert faults(found) == FAULT
    assert found.findings[0].names == (API,)
    assert found.findings[0].confidence == ("observed" if cluster else "inferred")


def test_suffixes_and_the_other_family_beside_a_good_answer_are_healthy():
    found = diagnose(
        every(5, lookup, result="nxdomain", name=f"{API}.svc.cluster.local"),
        every(5, lookup, result="unanswered", type="AAAA"),
        every(5, lookup, end=20),
    )
    assert (found.verdict, found.findings) == ("healthy", ())


def test_one_call_that_fails_at_the_end_is_not_yet_a_fault():
    burst = [lookup(59, "servfail", name=API + suffix) for suffix in ("", ".a.example", ".b.example")]
    assert diagnose(every(5, lookup, end=55), burst).verdict == "healthy"


def test_an_outage_that_is_over_is_a_note():
    found = diagnose(every(2, lookup, end=20, result="servfail"), every(5, lookup, start=20))
    assert (found.verdict, notes(found)) == ("healthy", ["dns-failure"])


def test_a_resolver_that_fails_every_other_lookup_is_not_healthy():
    assert (
        diagnose(every(4, lookup, result="servfail"), every(4, lookup, start=2, end=62)).verdict
        == "inconclusive"
    )


def test_one_client_that_is_shut_out_is_a_fault():
    assert (
        faults(diagnose(every(5, lookup, result="refused"), every(2, lookup, client_ip=OTHER_CLIENT)))
        == FAULT
    )


@pytest.mark.parametrize("name", ["api.vendor.com", "api.shop.svc.cluster.local", "registry.oak.example"])
def test_other_names_are_not_the_apis(name):
    assert diagnose(answered(1), every(5, lookup, result="nxdomain", name=name)).verdict == "healthy"


def test_the_context_says_which_name_is_the_apis():
    cluster = replace(CLUSTER, api_locations=(ApiLocation("k8s.corp", 6443, "controlPlaneEndpoint"),))
    assert faults(diagnose(every(5, lookup, result="nxdomain", name="k8s.corp"), cluster=cluster)) == FAULT
    assert faults(diagnose(every(5, lookup, result="nxdomain"), cluster=cluster)) == []


def test_a_name_that_the_snap_length_cut_is_still_the_apis():
    cut = every(5, lookup, result="nxdomain", name=f"{API[:15]}*", type=None)
    assert faults(diagnose(cut, cluster=CLUSTER)) == FAULT


def test_a_name_that_led_to_the_apis_port_is_the_apis_and_ends_the_guessing():
    worked = [lookup(1, name="k8s.corp.example"), answered(1, server_name="k8s.corp.example")]
    assert (
        faults(diagnose(worked, every(5, lookup, start=5, result="servfail", name="k8s.corp.example")))
        == FAULT
    )
    assert faults(diagnose(worked, every(5, lookup, result="nxdomain", name="api.vendor.example"))) == []


def test_a_dead_resolver_is_not_health_where_the_apis_name_is_unknown():
    silence = every(5, lookup, result="unanswered", name="k8s.corp.example")
    assert diagnose(silence, every(1, worked)).verdict == "inconclusive"
    assert diagnose(silence, every(1, worked), cluster=CLUSTER).verdict == "healthy"
