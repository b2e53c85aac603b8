from tests.rules.stories import (
    CLIENT,
    LIVE,
    PEER,
    SERVER,
    diagnose,
    every,
    faults,
    held,
    notes,
    refused,
    timed_out,
    worked,
)

NO_PORT = {"handshake": "local_error", "errno": "EADDRNOTAVAIL", "client_port": 0}


def test_running_out_of_ports_blames_the_client():
    diagnosis = diagnose(
        every(1, held, end=30), every(1, refused, 30, client_ip="0.0.0.0", **NO_PORT), **LIVE
    )
    assert faults(diagnosis) == [("port-exhaustion", CLIENT)]


def test_dialling_ipv6_with_no_ipv6_address_is_not_exhaustion():
    rows = every(5, refused, client_ip="::", server_ip="2001:db8::20", **NO_PORT)
    assert diagnose(rows, every(5, worked, server_ip=PEER), **LIVE).findings == ()


def test_a_connect_over_ipv6_does_not_excuse_a_lack_of_ports_over_ipv4():
    rows = [*every(1, held, end=30), *every(1, refused, 30, 60, **NO_PORT)]
    other = worked(59.1, client_ip="2001:db8::10", server_ip="2001:db8::20")
    assert faults(diagnose(rows, other, **LIVE)) == [("port-exhaustion", CLIENT)]


def test_a_full_conntrack_table_blames_this_node_and_absorbs_the_timeouts():
    dropped = every(3, timed_out, limit_hit="conntrack", direction="outbound", node="master-0")
    diagnosis = diagnose(dropped, every(3, timed_out, server_ip=PEER, node="master-0"), **LIVE)
    assert faults(diagnosis) == [("conntrack-full", CLIENT)]


def test_a_firewalls_drops_are_not_a_full_table():
    diagnosis = diagnose(every(3, timed_out, drop_reason="NETFILTER_DROP"), **LIVE)
    assert faults(diagnosis) == [("port-filtered", SERVER)]


def test_a_full_accept_queue_blames_the_server_and_absorbs_the_timeouts():
    diagnosis = diagnose(every(3, timed_out, limit_hit="listen_queue"), every(3, worked, 1), **LIVE)
    assert faults(diagnosis) == [("listen-queue-full", SERVER)]


def test_one_overflow_that_a_retry_absorbed_is_a_note():
    diagnosis = diagnose(every(3, worked), worked(10, syn_retries=1, limit_hit="listen_queue"), **LIVE)
    assert (diagnosis.verdict, notes(diagnosis)) == ("healthy", ["listen-queue-full"])
