from tests.rules.stories import (
    CLIENT,
    OTHER_CLIENT,
    SERVER,
    diagnose,
    every,
    faults,
    held,
    notes,
    older,
    stall,
    worked,
)


def test_a_write_that_is_never_acknowledged_while_new_connects_work_blames_the_far_end():
    assert faults(diagnose(older(0, **stall("client", 30)), every(5, worked))) == [
        ("silent-connection-loss", SERVER)
    ]


def test_at_the_server_the_far_end_is_the_client():
    assert faults(diagnose(held(0, **stall("server", 30)), every(5, worked))) == [
        ("silent-connection-loss", CLIENT)
    ]


def test_a_large_write_on_an_old_connection_is_not_taken_for_an_mtu_problem():
    lost = held(0, **stall("client", 30, size=1448, stall_acked_bytes=517))
    assert faults(diagnose(lost, every(5, worked))) == [("silent-connection-loss", SERVER)]


def test_an_idle_connection_is_not_a_fault():
    assert diagnose(older(0), every(5, worked, end=600)).findings == ()


def test_a_brief_loss_as_the_trace_ends_is_not_a_fault():
    assert diagnose(older(0, **stall("client", 57, lasted_s=1.4)), every(1, worked)).findings == ()


def test_a_peer_that_may_have_been_switched_off_is_a_note():
    diagnosis = diagnose(held(0, **stall("server", 30)), every(5, worked, client_ip=OTHER_CLIENT))
    assert (diagnosis.verdict, notes(diagnosis)) == ("healthy", ["silent-connection-loss"])
