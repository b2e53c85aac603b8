"""Captures from other projects against tshark's reading, and the incidents recorded outside this one."""

import json
from collections import Counter

import pytest

from tests.capture.captures import replay_paths
from tests.lab.tools import REPOSITORY

SHARED = REPOSITORY.parent / "shared"
CAPTURES = [path.with_suffix("").with_suffix("") for path in sorted(SHARED.glob("captures/*.expected.json"))]
TSHARKS_WORD = {
    "timeout": "unanswered",
    "abandoned": "unanswered",
    "pending": "unanswered",
    "unseen": "midstream",
}
# This loopback capture holds each packet twice. tshark counts the second SYN; we know it for a copy.
COPIED_SYNS = {"ptcpdump-tcp.pcapng": 1}
# Each was put together from several captures, so its time jumps.
JUMPS = {"ndpi-codm.pcap": 2, "ndpi-viber.pcap": 1, "zeek-smtp.pcap": 1}

pytestmark = pytest.mark.skipif(not CAPTURES, reason="../shared/captures is not here")


def beside(path, suffix):
    return json.loads(path.with_name(path.name + suffix).read_text())


def incident(name):
    return replay_paths(*(SHARED / "incidents" / name).glob("capture.*"))[0]


@pytest.mark.parametrize("path", CAPTURES, ids=lambda path: path.name)
def test_a_public_capture_gives_the_connections_that_tshark_gives(path):
    rows, info = replay_paths(path)
    assert len(info.warnings) == JUMPS.get(path.name, 0)
    for row, expected in zip(rows, beside(path, ".expected.json")["connections"], strict=True):
        ends = sorted(f"{row[f'{side}_ip']}|{row[f'{side}_port']}" for side in ("client", "server"))
        syns = 0 if row["syn_retries"] is None else 1 + row["syn_retries"] + COPIED_SYNS.get(path.name, 0)
        ours = {**row, "endpoints": ends, "syn_count": syns}
        ours["handshake"] = TSHARKS_WORD.get(row["handshake"], row["handshake"])
        if expected["client_ip"] is None:  # tshark names no client where we guess one by port
            expected = {key: value for key, value in expected.items() if not key.endswith(("_ip", "_port"))}
        if expected["connect_us"] is not None:  # nanoseconds are cut before we subtract
            expected["connect_us"] = pytest.approx(expected["connect_us"], abs=1)
        assert {key: ours[key] for key in expected} == expected


@pytest.mark.parametrize(
    "path", [p for p in CAPTURES if p.name.startswith("communityid")], ids=lambda p: p.name
)
def test_community_ids_are_the_published_ones(path):
    published = json.dumps(beside(path, ".community-id.json"))
    ids = [row["community_id"] for row in replay_paths(path)[0]]
    assert ids and all(f'"default": "{each}"' in published for each in ids)


def test_four_copies_of_each_packet_and_one_lost_syn_give_one_retry():
    rows = [row for row in incident("intermittent-timeouts-healthy") if row["client_ip"] == "10.204.2.37"]
    assert {row["handshake"] for row in rows} == {"connected"}
    assert sum(row["syn_retries"] for row in rows) == 1
    assert {row["snat_ip"] for row in rows if row["server_ip"] != "10.61.8.15"} == {"10.61.8.15"}


def test_the_intermittent_timeouts_are_to_the_two_other_masters():
    rows = [row for row in incident("intermittent-timeouts") if row["handshake"] == "timeout"]
    assert {(row["client_ip"], row["server_ip"], row["syn_retries"]) for row in rows} == {
        ("10.204.2.37", server, 3) for server in ("10.61.8.14", "10.61.8.16")
    }


@pytest.mark.parametrize(("name", "held"), [("agent", 1), ("agent-healthy", 3)])
def test_an_agent_holds_as_many_tunnels_as_its_story_says(name, held):
    rows = incident(f"konnectivity-partial-mesh-{name}")
    tunnels = [row for row in rows if (row["sni"] or "").startswith("konnectivity")]
    assert Counter(row["end_reason"] for row in tunnels)["open"] == held


def test_a_rolling_restart_refuses_only_the_balancer():
    rows = [row for row in incident("rolling-kas-restart-healthy") if row["handshake"] == "refused"]
    assert {(row["client_ip"], row["server_ip"]) for row in rows} == {
        ("10.45.120.6", f"10.45.120.{host}") for host in (11, 12, 13)
    }


def test_kubelet_and_ingress_traffic_both_arrive_at_the_vip():
    rows = [row for row in incident("node-ip-is-vip") if row["server_ip"] == "fd5c:a810:77d2:40::b"]
    assert {(row["server_port"], row["direction"]) for row in rows} == {(10250, "inbound"), (443, "inbound")}
