from tests.rules.stories import (
    LIVE,
    OTHER_CLIENT,
    PEER,
    SERVER,
    VIP,
    diagnose,
    every,
    faults,
    health_check,
    notes,
    refused,
    timed_out,
    unserved,
    worked,
)


def test_refusals_up_to_the_end_are_a_fault():
    diagnosis = diagnose(every(2, worked, end=30), every(2, refused, 30))
    assert faults(diagnosis) == [("listener-down", SERVER)]
    assert "15 of 15 connects from 192.0.2.10 refused since 14:13:50 UTC" in diagnosis.findings[0].summary


def test_going_down_again_after_an_earlier_outage_is_still_a_fault():
    rows = [
        *every(1, worked, end=10),
        *every(1, refused, 10, 30),
        *every(1, worked, 30, 55),
        *every(1, refused, 55),
    ]
    assert faults(diagnose(rows)) == [("listener-down", SERVER)]


def test_an_outage_that_is_over_is_a_note():
    diagnosis = diagnose(every(2, refused, end=30), every(2, worked, 30))
    assert (diagnosis.verdict, notes(diagnosis)) == ("healthy", ["listener-down"])


def checked(down_from, end):
    return [
        *every(2, health_check, end=down_from),
        *every(2, refused, down_from, end),
        *every(2, health_check, end=end, server_ip=PEER),
    ]


def test_a_restart_that_refuses_only_health_checks_is_a_note_even_if_the_trace_ends_in_it():
    diagnosis = diagnose(checked(40, 60))
    assert (diagnosis.verdict, notes(diagnosis)) == ("healthy", ["listener-down"])


def test_health_checks_refused_for_longer_than_any_restart_are_a_fault():
    assert faults(diagnose(checked(40, 100))) == [("listener-down", SERVER)]


def test_a_real_client_refused_beside_the_health_checks_is_a_fault():
    diagnosis = diagnose(checked(40, 60), every(3, refused, 40, client_ip=OTHER_CLIENT))
    assert faults(diagnosis) == [("listener-down", SERVER)]


def test_a_balancer_with_no_backend_left_is_one_fault_behind_it():
    front = {"client_ip": OTHER_CLIENT, "server_ip": VIP}
    diagnosis = diagnose(
        every(3, unserved, **front), every(3, refused, 0.001), every(3, refused, 1.001, server_ip=PEER)
    )
    assert faults(diagnosis) == [("listener-down", SERVER, PEER)]


def test_localhost_refused_over_ipv6_and_served_over_ipv4_is_not_a_fault():
    six = every(5, refused, client_ip="::1", server_ip="::1")
    assert diagnose(six, every(5, worked, 0.001, client_ip="127.0.0.1", server_ip="127.0.0.1")).findings == ()


def test_refusals_that_keep_coming_back_are_a_fault():
    rows = [(refused if n % 3 == 1 else worked)(n) for n in range(60)]
    assert faults(diagnose(rows)) == [("listener-down", SERVER)]


THROUGH_SERVICE = {
    "client_ip": "10.128.0.7",
    "server_ip": VIP,
    "server_port": 443,
    "backend_ip": SERVER,
    "backend_port": 6443,
}


def test_a_server_that_refused_through_its_service_is_shown_to_be_back_by_a_direct_connect():
    assert faults(diagnose(every(5, refused, end=30, **THROUGH_SERVICE), every(5, worked, 31))) == []


def test_a_server_that_refuses_directly_and_through_its_service_is_one_culprit():
    assert faults(diagnose(every(5, refused, **THROUGH_SERVICE), every(5, refused))) == [
        ("listener-down", SERVER)
    ]


def test_a_slow_restart_after_its_peers_is_still_part_of_the_roll():
    third = {"server_ip": "192.0.2.22"}
    rolled = [*every(2, refused, end=30, **third), *every(2, health_check, 30, 100, **third)]
    assert faults(diagnose(checked(40, 100), rolled)) == []


def test_a_client_that_merely_sends_nothing_is_not_taken_for_a_balancer():
    assert faults(diagnose(every(2, refused, end=10), every(2, health_check, end=10, server_ip=PEER))) == [
        ("listener-down", SERVER)
    ]
    probes = [*every(2, health_check, end=10, comm="curl"), *every(2, refused, 10, 20, comm="curl")]
    assert faults(diagnose(probes, **LIVE)) == [("listener-down", SERVER)]


def test_a_port_that_refused_and_now_drops_is_filtered():
    assert faults(diagnose(every(2, refused, end=30), every(2, timed_out, 30))) == [("port-filtered", SERVER)]


def test_a_crash_loop_that_serves_for_a_moment_each_time_is_a_fault():
    connects = [(worked if second % 12 < 2 else refused)(second) for second in range(45)]
    assert faults(diagnose(connects)) == [("listener-down", SERVER)]
