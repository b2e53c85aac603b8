import socket

import dialtrace
from dialtrace.check.attempt import Attempt
from dialtrace.check.community_id import community_id
from dialtrace.check.targets import Target
from tests.scenarios.recordings import RECORDINGS


def test_the_id_is_the_one_that_the_specification_gives():
    assert community_id("128.232.110.120", 34855, Target("66.35.250.204", 80)) == (
        "1:LQU9qZlK+B5F3KDmev6m5PMibrg="
    )


def test_a_check_and_a_capture_give_a_connection_the_same_id():
    rows = [row for each in RECORDINGS[:20] for row in dialtrace.replay(each.captures[0]).to_pylist()]
    assert {":" in row["server_ip"] for row in rows} == {True, False}
    for row in rows:
        server = Target(row["server_ip"], row["server_port"])
        assert community_id(row["client_ip"], row["client_port"], server) == row["community_id"]


def test_a_checked_connect_has_its_id():
    with socket.create_server(("127.0.0.1", 0)) as server:
        target = Target(*server.getsockname())
        attempt = Attempt(target)
        with attempt.socket:
            row = attempt.give_up().row
    assert row["community_id"] == community_id("127.0.0.1", row["client_port"], target)
