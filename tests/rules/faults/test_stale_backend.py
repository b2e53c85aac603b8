import random

import pytest

from dialtrace.cluster.model import Cluster, Endpoint, Service
from tests.rules.stories import (
    OTHER_CLIENT,
    PEER,
    SERVER,
    THIRD,
    VIP,
    diagnose,
    every,
    faults,
    held,
    notes,
    refused,
    stall,
    timed_out,
    unreachable,
    unserved,
    worked,
)

BACKENDS = (SERVER, PEER, THIRD)


def balanced(fail, start=0, end=60, backends=BACKENDS):
    return [
        (fail if backend == SERVER else worked)(second, server_ip=VIP, backend_ip=backend)
        for second in range(start, end)
        for backend in [backends[second % len(backends)]]
    ]


@pytest.mark.parametrize("fail", [timed_out, refused, unreachable])
def test_a_vip_that_fails_only_on_one_backend_blames_that_backend_alone(fail):
    assert faults(diagnose(balanced(fail))) == [("stale-backend", SERVER)]


def test_it_absorbs_direct_failures_to_that_backend():
    assert faults(diagnose(balanced(refused), every(5, refused))) == [("stale-backend", SERVER)]


def test_a_backend_drained_in_time_is_not_a_fault():
    assert diagnose(balanced(worked, end=30), balanced(worked, 30, backends=BACKENDS[1:])).findings == ()


def test_a_backend_that_was_taken_out_late_is_a_note():
    diagnosis = diagnose(balanced(refused, end=9), balanced(worked, 9, backends=BACKENDS[1:]))
    assert (diagnosis.verdict, notes(diagnosis)) == ("healthy", ["stale-backend"])


@pytest.mark.parametrize("seed", range(15))
def test_loss_on_the_way_to_every_backend_blames_none_of_them(seed):
    chance = random.Random(seed)
    rows = [
        (timed_out if chance.random() < 0.3 else worked)(n, server_ip=VIP, backend_ip=BACKENDS[n % 3])
        for n in range(90)
    ]
    assert faults(diagnose(rows)) == [("intermittent-timeouts", VIP)]


def test_behind_a_proxy_it_absorbs_the_cut_handshakes_and_the_refusals():
    rows = []
    for second in range(60):
        backend, front = (
            BACKENDS[second % 3],
            {"client_ip": OTHER_CLIENT, "server_ip": VIP, "tls_random": second},
        )
        if backend == SERVER:
            rows += [unserved(second, **front), refused(second + 0.001)]
        else:
            rows += [worked(second, **front), worked(second + 0.001, server_ip=backend, tls_random=second)]
    assert faults(diagnose(rows)) == [("stale-backend", SERVER)]


def test_a_backend_that_answers_no_arp_is_found_among_the_endpoints():
    cluster = Cluster(
        services=(Service("default", "kubernetes", (VIP,)),),
        endpoints=tuple(Endpoint("default", "kubernetes", address) for address in BACKENDS),
    )
    rows = balanced(lambda second, backend_ip, **columns: unreachable(second, **columns))
    diagnosis = diagnose(rows, cluster=cluster)
    assert faults(diagnosis) == [("stale-backend", SERVER)]
    assert diagnosis.findings[0].confidence == "inferred"


def test_the_clients_own_alert_after_the_proxy_hangs_up_is_not_a_second_fault():
    front = {"client_ip": OTHER_CLIENT, "server_ip": VIP}
    cut = every(
        6, unserved, tls_alert="decode_error", tls_alert_side="client", end_reason="server_fin", **front
    )
    assert faults(diagnose(cut, every(6, timed_out, 0.001), every(6, worked, 3, **front))) == [
        ("stale-backend", SERVER)
    ]


def test_a_proxy_that_waits_only_a_second_for_its_backend_still_shows_it():
    front = {"client_ip": OTHER_CLIENT, "server_ip": VIP}
    back = every(6, timed_out, 0.001, handshake="abandoned", syn_retries=0)
    assert faults(diagnose(every(6, unserved, **front), back, every(6, worked, 3, **front))) == [
        ("stale-backend", SERVER)
    ]


def test_a_connection_that_hangs_as_its_backend_goes_is_the_same_fault():
    hung = held(0, server_ip=VIP, backend_ip=PEER, **stall("client", 5))
    good = every(2, worked, server_ip=VIP, backend_ip=SERVER)
    bad = every(4, timed_out, 9, server_ip=VIP, backend_ip=PEER)
    assert faults(diagnose(hung, good, bad)) == [("stale-backend", PEER)]


def test_a_lone_backend_that_was_replaced_is_a_note_at_once():
    old = every(1, refused, end=4, server_ip=VIP, backend_ip=SERVER)
    diagnosis = diagnose(old, every(1, worked, 4, 8, server_ip=VIP, backend_ip=PEER))
    assert (diagnosis.verdict, notes(diagnosis)) == ("healthy", ["stale-backend"])
