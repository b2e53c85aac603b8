import pytest

from tests.rules.sessions import API, CLUSTER, answered, diagnose
from tests.rules.stories import SERVER, VIP, every, faults, notes

PROXY = "198.51.100.8"


def tunnel(second, target=f"{API}:6443", status=403, **columns):
    asked = {
        "server_ip": PROXY,
        "server_port": 3128,
        "tls": None,
        "proxy_target": target,
        "proxy_status": status,
    }
    return answered(second, **asked | columns)


@pytest.mark.parametrize(
    "target", [f"{API}:6443", f"{VIP}:6443", f"{SERVER}:10250", "hook.policy.svc:443", "[fd00::5]:6443"]
)
@pytest.mark.parametrize("cluster", [None, CLUSTER])
def test_failing_connects_to_the_cluster_blame_the_proxy(target, cluster):
    found = diagnose(every(5, tunnel, target=target, status=502), cluster=cluster)
    assert faults(found) == [("proxy-in-the-way", PROXY)]


def test_outside_names_and_applications_do_not_count():
    found = diagnose(
        answered(1),
        every(5, tunnel, target="api.vendor.example:443"),
        every(5, tunnel, target="cart.shop.svc:443", namespace="shop", pod="web-1"),
        cluster=CLUSTER,
    )
    assert (found.verdict, found.findings) == ("healthy", ())


def test_a_demand_for_credentials_that_is_met_is_healthy():
    found = diagnose(every(5, tunnel, status=407), every(5, tunnel, start=0.1, status=200))
    assert (found.verdict, found.findings) == ("healthy", ())


def test_a_refusal_that_is_over_is_a_note():
    found = diagnose(every(5, tunnel, end=20), every(5, tunnel, start=20, status=200))
    assert (found.verdict, notes(found)) == ("healthy", ["proxy-in-the-way"])


@pytest.mark.parametrize("target", [f"{VIP}:*", "api-int.oak.ex*"])
def test_a_target_that_the_snap_length_cut_may_still_tell(target):
    assert faults(diagnose(every(5, tunnel, target=target), cluster=CLUSTER)) == [("proxy-in-the-way", PROXY)]


def test_where_it_does_not_the_rule_says_what_it_lacks():
    found = diagnose(answered(0), every(5, tunnel, target="[fd00:1*"))
    assert faults(found) == []
    assert "-s 256" in {each.id: each.needs for each in found.skipped}["proxy-in-the-way"]
