import shutil

import pytest

from dialtrace.capture.replay import replay_captures
from dialtrace.flows.summary import with_results
from dialtrace.report.recent import ArrowRow
from dialtrace_tui.pages.ladder import ladder
from tests.rows import at, flow, table, tick
from tests.tui.captured import refusal_and_success
from tests.tui.driving import on_screen, opened


def drawn(via=None, width=78, **columns):
    lines = ladder(ArrowRow(with_results(table([flow(**columns)])), 0), "client", "server", via, width)
    return ["".join(span.text for span in line) for line in lines]


@pytest.mark.parametrize(
    ("columns", "story"),
    [
        (
            {"handshake_acked": True, "tls": "established", "client_bytes": 700, "server_bytes": 9},
            "0 SYN ▶ +300 us ◀ SYN-ACK ACK ▶ TLS ClientHello ▶ ◀ TLS ServerHello TLS established "
            "last of 700 bytes ▶ ◀ last of 9 bytes +1.0 ms FIN: the client closed ▶",
        ),
        ({"handshake": "refused", "errno": "ECONNREFUSED"}, "0 SYN ▶ +1.0 ms ◀ RST: refused (ECONNREFUSED)"),
        ({"handshake": "unreachable", "icmp_error": "prohibited"}, "0 SYN ▶ +1.0 ms ◀ ICMP prohibited"),
        (
            {"handshake": "timeout", "syn_retries": 6, "errno": "ETIMEDOUT", "end_time": at(127)},
            "0 SYN ✗ SYN again, 6 times ✗ +127 s no answer: the kernel gave up (ETIMEDOUT)",
        ),
        ({"handshake": "pending", "location": "return-path"}, "0 SYN ▶ ✗ answer no answer yet"),
        (
            {"handshake": "local_error", "errno": "EADDRNOTAVAIL"},
            "0 connect() failed before sending (EADDRNOTAVAIL)",
        ),
        (
            {"handshake": "unseen", "stall_side": "client", "stall_bytes": 1448, "stall_retries": 5}
            | {"stall_time": at(2), "end_reason": "open", "end_time": None},
            "made before the trace began +2.0 s 1,448 bytes resent 5 times, no ACK ✗ still open",
        ),
        (
            {"tls": "client_hello", "tls_alert": "handshake_failure", "end_reason": "server_reset"},
            "0 SYN ▶ +300 us ◀ SYN-ACK TLS ClientHello ▶ ◀ TLS alert: handshake_failure "
            "+1.0 ms ◀ RST: the server reset it",
        ),
    ],
)
def test_the_ladder_tells_what_happened(columns, story):
    rungs = " ".join(drawn(**columns)[1:]).translate(str.maketrans("─│", "  "))
    assert " ".join(rungs.split()) == story
    for width in (38, 60, 78):
        assert {len(line) for line in drawn("VIP", width, **columns)} == {width}


@on_screen
async def test_a_connection_shows_its_nat_legs_process_drop_reason_and_what_each_node_saw():
    sightings = [
        {"node": "worker-0", "id": 1, "handshake": "timeout", "start_time": at(0), "direction": "outbound"},
        {
            "node": "master-2",
            "id": 9,
            "handshake": "timeout",
            "start_time": at(0.5),
            "drop_reason": "NO_SOCKET",
        },
    ]
    row = flow(handshake="timeout", comm="curl", pid=31, location="server-node", sightings=sightings)
    row |= {
        "backend_ip": "10.0.0.2",
        "backend_port": 8443,
        "snat_ip": "10.0.0.1",
        "snat_port": 5,
        "drop_reason": "X",
    }
    async with opened([tick([row])]) as user:
        await user.press("3", "enter")
        for fact in (
            "curl (192.0.2.10:",
            "pid 31",
            "DNAT to 10.0.0.2:8443 SNAT to 10.0.0.1:5 Dropped X",
            "arrived at the server's node and was dropped there",
            "master-2 14:13:20.500 · timeout · dropped: NO_SOCKET",
        ):
            assert fact in user.words
        await user.press("G")
        assert "Replay the capture file to see them" in user.words


@on_screen
async def test_a_captured_connection_lists_its_packets_and_dissects_one(tmp_path):
    capture = refusal_and_success(tmp_path)
    async with opened(replay_captures([capture]), captures={None: [capture]}) as user:
        await user.filter("refused")
        await user.press("3", "enter")
        assert [line.split()[0] for line in user.lines if "→" in line or "←" in line] == ["1", "2"]
        await user.press("j", "enter")
        assert "Frame 2" in user.text
        assert "flags RA" in user.words


@on_screen
async def test_a_capture_that_has_gone_is_explained(tmp_path):
    capture = refusal_and_success(tmp_path)
    async with opened(replay_captures([capture]), captures={None: [capture]}) as user:
        shutil.move(capture, tmp_path / "elsewhere")
        await user.press("3", "enter", "G")
        assert "no such file" in user.words.lower()
