import json

from dialtrace.report.diagnosis import as_json, as_markdown, as_text
from tests.rules.stories import PEER, SERVER, diagnose, every, refused, timed_out, worked

LONG = "fd5c:a810:77d2:4040:1111:2222:3333:4444"
HOSTILE = "\x1b[2J<b>*x*"


def broken(**columns):
    return diagnose(every(4, timed_out, first_frame=7, **columns), every(4, worked, server_ip=PEER))


def test_text_opens_with_the_verdict_and_fits_80_columns():
    lines = as_text(broken(client_ip=LONG, server_ip=LONG[:-1] + "5")).splitlines()
    assert lines[0] == "FAULT: 1 fault in 30 connections."
    assert max(map(len, lines)) <= 80


def test_text_gives_evidence_that_can_be_checked():
    text = " ".join(as_text(broken()).split())
    assert "from 2026-09-21 14:13:20 to 14:14:16 UTC. Frame 7." in text
    assert f"ip.addr == {SERVER} && tcp.port == 6443" in text


def test_json_has_the_keys_of_the_contract():
    document = json.loads(as_json(broken()))
    [finding] = document["findings"]
    assert document["verdict"] == finding["severity"] == "fault"
    assert (finding["id"], finding["confidence"], finding["location"]) == ("port-filtered", "observed", None)
    assert finding["culprits"] == [{"address": SERVER, "name": None}]
    assert all(finding[key] for key in ("summary", "affected", "evidence", "next_steps"))
    assert {"id": "node-ip-is-vip", "needs": "--cluster with Node objects"} in document["skipped"]


def test_a_hostile_process_name_stays_text():
    diagnosis = diagnose(every(4, refused, comm=HOSTILE))
    assert "\\x1b[2J<b>*x*" in as_text(diagnosis)
    assert "\\\\x1b\\[2J\\<b\\>\\*x\\*" in as_markdown(diagnosis)
    assert not any("\x1b" in write(diagnosis) for write in (as_text, as_json, as_markdown))
