import json
import shlex
from dataclasses import replace

import pytest

from dialtrace.report.diagnosis import as_json, as_text
from dialtrace.rules import advice
from dialtrace.rules.diagnosis import Evidence, Incident, Party, Unexplained
from tests.rows import at
from tests.rules.stories import PEER, SERVER, diagnose, every, refused, timed_out, worked

LONG = "fd5c:a810:77d2:4040:1111:2222:3333:4444"
HOSTILE = "\x1b[2J<b>*x*"


def broken(**columns):
    return diagnose(every(4, timed_out, first_frame=7, **columns), every(4, worked, server_ip=PEER))


def with_everything():
    diagnosis = broken()
    logged = Evidence("It timed out.", origin="kubelet.log", lines=(12, 40))
    return replace(
        diagnosis,
        findings=(replace(diagnosis.findings[0], absorbed=("listener-down",), evidence=(logged,)),),
        unexplained=(Unexplained("worker-7 is NotReady"),),
        incomplete=("nothing was traced for 5 min",),
        incidents=(Incident("lb-hairpin", "It was down", at(0), at(90), (Party("192.0.2.9", "m-9"),)),),
        next_steps=("To settle it: kubectl dialtrace master-0",),
    )


def test_text_opens_with_the_verdict_and_fits_80_columns():
    diagnosis = broken(client_ip=LONG, server_ip=LONG[:-1] + "5")
    text = as_text(diagnosis)
    assert " ".join(text.split()).startswith(f"FAULT: {diagnosis.headline}")
    assert max(map(len, text.splitlines())) <= 80


def test_text_gives_evidence_that_can_be_checked_and_points_to_the_manual():
    text = " ".join(as_text(broken()).split())
    assert "UTC. Frame 7." in text
    assert f"ip.addr == {SERVER} && tcp.port == 6443" in text
    assert "dialtrace explain port-filtered" in text


def test_text_tells_all_that_a_diagnosis_holds_and_ends_with_the_next_step():
    text = " ".join(as_text(with_everything()).split())
    for told in (
        "Explains: listener-down",
        "kubelet.log:12, 40",
        "worker-7 is NotReady.",
        "traced for 5 min",
    ):
        assert told in text
    assert "lb-hairpin: 2026-09-21 14:13:20 to 14:14:50 UTC (90 s) Culprit: m-9 (192.0.2.9)" in text
    assert text.endswith("kubectl dialtrace master-0")


def test_the_verdict_is_still_on_a_screen_that_the_rest_has_scrolled():
    assert any(line.startswith("FAULT:") for line in as_text(with_everything(), height=24).splitlines()[-23:])
    assert as_text(with_everything(), height=200).count("FAULT:") == 1


@pytest.mark.parametrize(
    "command",
    [advice.tcpdump("a node.pcap"), advice.trace_nodes(*(f"worker {n}.example.com" for n in range(9)))],
)
def test_a_long_command_is_broken_so_that_it_can_be_pasted(command):
    text = as_text(replace(broken(), next_steps=(f"On master-0: {command}",)))
    pasted = text.rpartition("On master-0:")[2]
    assert max(map(len, pasted.splitlines())) <= 80
    assert [" ".join(word.split()) for word in shlex.split(pasted.replace("\\\n", ""))] == shlex.split(
        command
    )


def test_json_has_the_keys_of_the_contract():
    document = json.loads(as_json(with_everything()))
    [finding], [incident] = document["findings"], document["incidents"]
    assert document["verdict"] == finding["severity"] == "fault"
    assert (finding["id"], finding["confidence"], finding["location"]) == ("port-filtered", "observed", None)
    assert finding["culprits"] == [{"address": SERVER, "name": None}]
    assert all(finding[key] for key in ("summary", "affected", "next_steps"))
    assert finding["absorbed"] == ["listener-down"]
    assert (finding["evidence"][0]["file"], finding["evidence"][0]["lines"]) == ("kubelet.log", [12, 40])
    assert "node-ip-is-vip" in [entry["id"] for entry in document["skipped"] if entry["needs"]]
    assert document["unexplained"][0]["summary"] == "worker-7 is NotReady"
    assert (incident["start_time"], incident["end_time"]) == tuple(
        f"2026-09-21T{time}.000000Z" for time in ("14:13:20", "14:14:50")
    )
    assert {"id", "culprits", "affected", "location"} <= incident.keys()


def test_a_hostile_process_name_stays_text():
    diagnosis = diagnose(every(4, refused, comm=HOSTILE))
    assert "\\x1b[2J<b>*x*" in as_text(diagnosis)
    assert not any("\x1b" in write(diagnosis) for write in (as_text, as_json))
