import pytest

from tests.rows import at
from tests.rules.sessions import CLUSTER, answered, diagnose, in_use
from tests.rules.stories import PEER, SERVER, THIRD, VIP, every, faults, notes, refused

HUNG = [("server-hung", SERVER)]


def waiting(asked, until=60, size=300):
    return {"unanswered_time": at(asked), "unanswered_us": at(until) - at(asked), "unanswered_bytes": size}


def request_left(second, **columns):
    """TLS finished, and the client gave up on its request after 5 s."""
    return answered(second, **waiting(second, second + 5) | {"end_time": at(second + 5)} | columns)


def hello_left(second, **columns):
    silence = {"tls": "client_hello", "server_bytes": 0, "server_data_time": None, "server_closed": False}
    return request_left(second, **silence | columns)


def test_hellos_that_are_acknowledged_and_never_answered():
    found = diagnose(every(2, answered, end=20), every(5, hello_left, start=20, end=55))
    assert (faults(found), found.findings[0].absorbed) == (HUNG, ("tls-handshake-failure",))


def test_a_server_that_closes_when_its_client_does_is_not_hung():
    found = diagnose(every(5, hello_left, end=55, server_closed=True))
    assert faults(found) == [("tls-handshake-failure", SERVER)]


def test_one_http2_connection_whose_client_goes_on_asking():
    assert faults(diagnose(in_use(0, 30, **waiting(35), client_data_time=at(55)))) == HUNG


def test_one_slow_answer_and_idle_watches_are_healthy():
    watches = [in_use(0, second, **waiting(second, size=35)) for second in (5, 6, 7)]
    assert diagnose(watches, in_use(0, 30, **waiting(45), client_data_time=at(45))).verdict == "healthy"


def test_slow_answers_beside_quick_ones_are_healthy():
    assert faults(diagnose(every(5, request_left, end=55), in_use(0, 59))) == []


def test_a_pause_that_is_over_is_a_note():
    found = diagnose(every(3, hello_left, end=20), every(2, answered, start=26))
    assert (found.verdict, notes(found)) == ("healthy", ["server-hung"])


def test_a_hung_etcd_absorbs_the_api_server_and_the_vip():
    found = diagnose(
        [
            in_use(0, 19, **waiting(20 + n), client_ip=SERVER, server_ip=THIRD, server_port=2379)
            for n in range(4)
        ],
        every(5, request_left, start=20, end=55),
        every(5, request_left, start=20, end=55, server_ip=VIP),
        cluster=CLUSTER,
    )
    assert faults(found) == [("server-hung", THIRD)]
    assert {SERVER, VIP} <= {party.address for party in found.findings[0].affected}


def test_an_etcd_that_is_down_is_the_first_cause():
    etcd = every(2, refused, client_ip=SERVER, server_ip=THIRD, server_port=2379)
    assert faults(diagnose(etcd, every(5, request_left, end=55))) == [("listener-down", THIRD)]


def test_behind_a_service_the_backend_is_the_culprit():
    service = {"server_ip": "172.30.0.1", "server_port": 443, "backend_port": 6443}
    found = diagnose(
        every(5, hello_left, end=55, backend_ip=SERVER, **service),
        every(5, answered, start=1, backend_ip=PEER, **service),
    )
    assert faults(found) == HUNG


def test_a_one_way_stream_of_logs_is_not_the_control_planes():
    logs = [in_use(0, 1, **waiting(2, size=90_000), server_port=6514) for _ in range(3)]
    assert diagnose(answered(1), logs).verdict == "healthy"


def test_one_etcd_hung_on_its_loopback_and_its_peer_port_is_one_fault():
    found = diagnose(
        every(5, hello_left, end=55, client_ip="127.0.0.1", server_ip="127.0.0.1", server_port=2379),
        every(5, hello_left, end=55, server_port=2380),
        addresses=(SERVER,),
    )
    assert faults(found) == HUNG


def test_one_request_that_waits_long_in_silence_is_neither_a_fault_nor_health():
    assert diagnose(in_use(0, 20, **waiting(30), client_data_time=at(30))).verdict == "inconclusive"


@pytest.mark.parametrize(
    "probe",
    [{"tls": None, "tls_hello_time": None, "client_bytes": 0, "server_bytes": 7}, {"tls": "server_hello"}],
)
def test_probes_that_ask_nothing_do_not_hide_it(probe):
    requests = [*every(2, answered, end=20), *every(5, request_left, start=20, end=55)]
    assert faults(diagnose(requests, every(2, answered, **probe))) == HUNG


def test_checks_that_only_shake_hands_do_not_hide_it():
    checks = [answered(n, client_segments=2, client_data_time=at(n + 0.001)) for n in range(0, 60, 2)]
    assert faults(diagnose(checks, every(2, answered, end=20), every(5, request_left, 20, 55))) == HUNG


@pytest.mark.parametrize(("end", "verdict"), [(60, "inconclusive"), (35, "healthy")])
def test_requests_that_keep_being_left_beside_what_may_be_only_handshakes_are_not_health(end, verdict):
    assert diagnose(every(5, request_left, end=end), every(2, answered)).verdict == verdict


def test_uploads_that_draw_only_acks_are_no_pause():
    found = diagnose(
        [in_use(n, n, **waiting(n + 1, size=10**6)) for n in range(3)], every(5, answered, start=9)
    )
    assert (found.verdict, found.findings) == ("healthy", ())


@pytest.mark.parametrize(("waited_s", "is_hung"), [(1, False), (3, False), (10, True)])
def test_a_balancer_that_soon_closes_after_its_own_retries_is_not_hung(waited_s, is_hung):
    def closed(second):
        ending = {"end_reason": "server_fin", "end_time": at(second + waited_s), "server_closed": None}
        return hello_left(second, **waiting(second, second + waited_s) | ending)

    found = faults(diagnose(every(2, answered, end=20), every(3, closed, start=20, end=50)))
    assert found and (found == HUNG) == is_hung
