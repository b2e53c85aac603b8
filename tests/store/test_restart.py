import dialtrace
from dialtrace.store.recording import segments
from tests.rows import at, flow
from tests.store.recorded import Run, read_back, watch


def found_again(**columns):
    return watch(**{"id": 1, "handshake": "unseen", "start_time": at(30)} | columns)


def test_a_restart_carries_on_and_its_down_time_is_a_gap(tmp_path):
    with Run(tmp_path) as run:
        run.tick(10, [flow(id=1)])
    with Run(tmp_path, 30) as run:
        run.tick(40, [flow(id=1)])
    rows, info = read_back(tmp_path)
    assert len(set(rows["id"].to_pylist())) == 2
    assert info.gaps == ((at(10), at(30)),)
    assert len({each.recording for each in segments(tmp_path)}) == 1


def test_a_connection_that_outlives_two_restarts_is_one_row_with_its_handshake(tmp_path):
    with Run(tmp_path) as run:
        run.tick(4, [watch(id=9, comm="kubelet", stall_retries=2)])  # as a trace's last tick has it
    with Run(tmp_path, 30) as run:
        run.tick(40, open_rows=[found_again()])
        run.tick(50, open_rows=[found_again()])
    with Run(tmp_path, 60) as run:
        run.tick(70, open_rows=[found_again()])
        run.tick(80, [found_again(end_time=at(75), end_reason="server_reset", client_bytes=900)])
    (row,) = read_back(tmp_path)[0].to_pylist()
    assert (row["id"], row["handshake"], row["connect_us"], row["comm"]) == (9, "connected", 300, "kubelet")
    assert (row["end_reason"], row["client_bytes"], row["stall_retries"]) == ("server_reset", 900, None)
    assert row["start_time"].timestamp() * 1e6 == at(0)


def test_a_connection_that_ended_during_the_down_time_is_marked_lost(tmp_path):
    with Run(tmp_path) as run:
        run.tick(10, open_rows=[watch()])
    with Run(tmp_path, 30) as run:
        run.tick(40)
        run.tick(50)
    (row,) = read_back(tmp_path)[0].to_pylist()
    assert (row["end_reason"], row["end_time"].timestamp() * 1e6) == ("lost", at(10))


def test_a_new_connect_from_the_same_port_is_another_row(tmp_path):
    with Run(tmp_path) as run:
        run.tick(10, open_rows=[watch()])
    with Run(tmp_path, 30) as run:
        run.tick(40, open_rows=[watch(start_time=at(35))])
    assert read_back(tmp_path)[0]["end_reason"].to_pylist() == ["lost", "open"]


def test_a_connect_that_was_waiting_and_is_now_established_is_no_longer_pending(tmp_path):
    with Run(tmp_path) as run:
        run.tick(10, open_rows=[watch(handshake="pending")])
    with Run(tmp_path, 30) as run:
        run.tick(40, open_rows=[found_again()])
    assert read_back(tmp_path)[0]["handshake"].to_pylist() == ["unseen"]


def test_a_connect_that_waits_through_a_restart_is_one_row(tmp_path):
    with Run(tmp_path) as run:
        run.tick(10, open_rows=[watch(handshake="pending", isn=7, syn_retries=2)])
    with Run(tmp_path, 30) as run:
        run.tick(40, open_rows=[found_again(handshake="pending", syn_retries=4)])
        gave_up = {"end_time": at(45), "end_reason": "client_gave_up"}
        run.tick(50, [found_again(handshake="timeout", syn_retries=5, **gave_up)])
    (row,) = read_back(tmp_path)[0].to_pylist()
    assert (row["handshake"], row["end_reason"]) == ("timeout", "client_gave_up")
    assert (row["isn"], row["syn_retries"]) == (7, 5)


def test_a_new_connect_does_not_continue_one_that_was_waiting_on_its_port(tmp_path):
    with Run(tmp_path) as run:
        run.tick(10, open_rows=[watch(handshake="pending", isn=7)])
    with Run(tmp_path, 30) as run:
        run.tick(40, open_rows=[watch(handshake="pending", isn=8, start_time=at(35))])
    assert read_back(tmp_path)[0]["end_reason"].to_pylist() == ["lost", "open"]


def test_a_half_closed_connection_that_outlives_a_restart_is_one_row(tmp_path):
    with Run(tmp_path) as run:
        run.tick(10, open_rows=[watch(end_time=at(5), end_reason="client_fin")])
    with Run(tmp_path, 30) as run:
        run.tick(40, open_rows=[found_again()])
    (row,) = read_back(tmp_path)[0].to_pylist()
    assert (row["handshake"], row["end_reason"]) == ("connected", "client_fin")
    assert row["end_time"].timestamp() * 1e6 == at(5)


def test_a_connection_stays_one_row_when_the_node_gets_another_name(tmp_path):
    with Run(tmp_path, node="localhost") as run:
        run.tick(10, open_rows=[watch()])
    with Run(tmp_path, 30, node="master-0") as run:
        run.tick(40, [found_again(end_time=at(35), end_reason="server_reset")])
    (row,) = dialtrace.replay(tmp_path).to_pylist()
    assert (row["handshake"], row["end_reason"]) == ("connected", "server_reset")


def test_a_damaged_last_segment_does_not_stop_a_restart(tmp_path):
    with Run(tmp_path) as run:
        run.segments([1, 2])
    (tmp_path / segments(tmp_path)[-1].name).write_bytes(b"")
    with Run(tmp_path, 20) as run:
        run.segments([3])
    assert "last segment is unreadable" in run.warnings[0]
    assert read_back(tmp_path)[0]["client_port"].to_pylist() == [1, 3]
