from tests.rules.stories import (
    CLIENT,
    PEER,
    SERVER,
    diagnose,
    every,
    faults,
    notes,
    older,
    refused,
    stall,
    timed_out,
    worked,
)

PEERS = {"server_port": 2380}


def other_ports(address):
    return every(5, worked, server_ip=address, server_port=10250)


def test_a_member_that_only_its_peer_port_cannot_reach_is_cut_off_and_the_quorum_holds():
    cut = [older(0, **PEERS, **stall("client", 10)), *every(3, timed_out, 12, **PEERS)]
    diagnosis = diagnose(cut, every(5, worked, server_ip=PEER, **PEERS), other_ports(SERVER))
    assert faults(diagnosis) == [("etcd-partition", SERVER)]
    assert "keeps its quorum, with 2 of 3" in diagnosis.findings[0].summary


def test_the_capturing_member_is_blamed_when_every_peer_is_silent():
    silent = [row for peer in (SERVER, PEER) for row in every(3, timed_out, server_ip=peer, **PEERS)]
    assert faults(diagnose(silent, other_ports(SERVER))) == [("etcd-partition", CLIENT)]


def test_one_of_two_members_takes_the_quorum_with_it():
    assert (
        "lost its quorum" in diagnose(every(3, timed_out, **PEERS), other_ports(SERVER)).findings[0].summary
    )


def test_a_machine_that_is_down_or_a_member_that_has_stopped_is_no_partition():
    down = [*every(3, timed_out, **PEERS), *every(3, timed_out, server_port=10250)]
    assert faults(diagnose(down)) == [("port-filtered", SERVER)]
    assert faults(diagnose(every(3, refused, **PEERS), other_ports(SERVER))) == [("listener-down", SERVER)]


def test_a_cut_that_healed_is_a_note():
    stalled = older(0, **PEERS, **stall("server", 10))
    diagnosis = diagnose(stalled, every(2, timed_out, 11, 21, **PEERS), every(2, worked, 30, **PEERS))
    assert (diagnosis.verdict, notes(diagnosis)) == ("healthy", ["etcd-partition"])
