from dataclasses import replace

from tests.rules.sessions import CLUSTER, answered, diagnose, lookup
from tests.rules.stories import VIP, every, faults, refused, timed_out

OLD = "198.51.100.5"


def story(address, fail=timed_out, **columns):
    return *every(10, lookup, **{"answers": address} | columns), *every(
        10, fail, start=0.01, server_ip=address
    )


def test_an_answer_outside_the_cluster_that_fails_is_the_culprit():
    found = diagnose(*story(OLD), cluster=CLUSTER)
    assert faults(found) == [("dns-wrong-address", OLD)]
    assert (found.findings[0].confidence, found.findings[0].absorbed) == ("observed", ("port-filtered",))


def test_it_is_inferred_where_the_answer_was_cut_off_or_no_vip_is_declared():
    for found in (
        diagnose(*story(OLD, answers=None), cluster=CLUSTER),
        diagnose(*story(OLD), cluster=replace(CLUSTER, vips=())),
    ):
        assert [(each.id, each.confidence) for each in found.findings] == [("dns-wrong-address", "inferred")]


def test_the_right_address_failing_is_the_plainer_fault():
    assert faults(diagnose(*story(VIP, refused), cluster=CLUSTER)) == [("listener-down", VIP)]


def test_an_unlisted_balancer_that_worked_before_is_not_wrong():
    found = diagnose(answered(-5, server_ip=OLD), *story(OLD, refused), cluster=CLUSTER)
    assert faults(found) == [("listener-down", OLD)]


def test_an_unlisted_balancer_that_works_is_healthy():
    assert diagnose(*story(OLD, answered), cluster=CLUSTER).verdict == "healthy"


def test_another_machine_with_another_certificate_has_the_address_now():
    def rejected(second, **columns):
        return answered(second, tls="server_hello", tls_alert="encrypted", tls_alert_side="client", **columns)

    assert faults(diagnose(*story(OLD, rejected), cluster=CLUSTER)) == [("dns-wrong-address", OLD)]
    no_vip = replace(CLUSTER, vips=())
    assert faults(diagnose(*story(OLD, rejected), cluster=no_vip)) == [("certificate-rejected", OLD)]
