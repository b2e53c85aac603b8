import random

import pytest

from tests.rules.stories import (
    OTHER_CLIENT,
    PEER,
    SERVER,
    THIRD,
    VIP,
    diagnose,
    every,
    faults,
    notes,
    timed_out,
    worked,
)


def lossy(share, seed, count=60, **columns):
    chance = random.Random(seed)
    return [(timed_out if chance.random() < share else worked)(2 * n, **columns) for n in range(count)]


@pytest.mark.parametrize("share", [0.15, 0.3, 0.5])
@pytest.mark.parametrize("seed", range(20))
def test_timeouts_among_successes_are_one_fault_wherever_they_happen_to_fall(share, seed):
    diagnosis = diagnose(
        lossy(share, seed),
        lossy(share, seed + 100, server_ip=PEER),
        every(2, worked, end=120, server_ip=THIRD),
    )
    assert faults(diagnosis) == [("intermittent-timeouts", SERVER, PEER)]


def test_many_clients_that_each_dial_once_show_it_too():
    rows = [(timed_out if n % 5 == 2 else worked)(n, client_ip=f"10.128.0.{n}") for n in range(1, 60)]
    assert faults(diagnose(rows)) == [("intermittent-timeouts", SERVER)]


def test_a_single_lost_syn_is_not_a_fault():
    assert diagnose(every(2, worked), worked(11, syn_retries=1)).findings == ()


def test_a_single_timeout_is_not_a_fault():
    assert diagnose(every(2, worked), timed_out(11)).findings == ()


def test_one_clients_outage_is_not_intermittent_because_others_got_through():
    cut_off = [*every(2, worked, end=20), *every(2, timed_out, 20, 40), *every(2, worked, 40)]
    assert faults(diagnose(cut_off, every(1, worked, client_ip=OTHER_CLIENT))) == []


def test_connects_that_outlived_an_outage_do_not_split_it():
    patient = every(2, worked, 21, 39, syn_retries=4)
    assert (
        faults(diagnose(every(2, worked, end=20), every(2, timed_out, 20, 40), patient, every(2, worked, 40)))
        == []
    )


def test_a_few_timeouts_in_thousands_of_connects_are_not_a_fault():
    assert faults(diagnose(every(0.1, worked, end=600), timed_out(100.05), timed_out(580.05))) == []


def test_a_bad_spell_that_ended_long_ago_is_a_note():
    diagnosis = diagnose(lossy(0.3, 1), every(2, worked, 120, 900))
    assert (diagnosis.verdict, notes(diagnosis)) == ("healthy", ["intermittent-timeouts"])


def test_two_short_lived_clients_that_each_lost_a_connect_are_not_a_pattern():
    unlucky = [timed_out(100.05, client_ip="10.128.0.1"), timed_out(580.05, client_ip="10.128.0.2")]
    assert faults(diagnose(every(0.1, worked, end=600), unlucky)) == []


def test_one_clients_trouble_is_not_drowned_by_the_rest():
    crowd = every(0.02, worked, end=120, client_ip=OTHER_CLIENT)
    assert faults(diagnose(lossy(0.2, 3), crowd)) == [("intermittent-timeouts", SERVER)]


def through_a_service(*lossy):
    good = [worked(n, server_ip=VIP, backend_ip=(SERVER, PEER, THIRD)[n % 3]) for n in range(90)]
    bad = [timed_out(5.5 + 12 * n, server_ip=VIP, backend_ip=lossy[n % len(lossy)]) for n in range(6)]
    return faults(diagnose(good, bad))


def test_behind_a_service_the_backend_that_the_timeouts_single_out_is_blamed():
    assert through_a_service(PEER) == [("intermittent-timeouts", PEER)]
    assert through_a_service(SERVER, PEER, THIRD) == [("intermittent-timeouts", VIP)]
