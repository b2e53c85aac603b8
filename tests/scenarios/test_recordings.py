"""Every recorded incident gets the answer in its truth.json, through the real command line."""

import json
from functools import cache

import pytest
from click.testing import CliRunner

from dialtrace.cli.main import dialtrace
from dialtrace.rules.diagnoser import RULE_IDS
from tests.lab.record import record
from tests.lab.tools import REPOSITORY
from tests.scenarios.catalogue import scenarios
from tests.scenarios.recordings import PCAPS, RECORDINGS, SHARED_CASES, SHARED_INCIDENTS, Recording

# These rest on what only the kernel, a log or `check` knows, so no capture can show them.
LIVE_ONLY = {
    "port-exhaustion",
    "conntrack-full",
    "listen-queue-full",
    "server-not-ready",
    "client-misconfigured",
}
FOUND_IN_THE_CONTEXT = {"node-ip-is-vip", "endpoint-is-vip", "node-ip-is-overlay"}
SIZE_BUDGET_BYTES = 5_000_000  # they ship in every wheel

ABSENT = pytest.param(None, id="shared", marks=pytest.mark.skip(reason="../shared/incidents is absent"))
OWN = [pytest.param(each, id=each.name) for each in RECORDINGS]
SHARED = [pytest.param(each, id=f"shared/{each.name}") for each in SHARED_INCIDENTS] or [ABSENT]
CASES = [pytest.param(each, id=f"cases/{each.name}") for each in SHARED_CASES]
every_recording = pytest.mark.parametrize("recording", OWN + SHARED + CASES)


def run(*arguments):
    return CliRunner().invoke(dialtrace, [*map(str, arguments)], catch_exceptions=False)


@cache
def diagnose(*arguments):
    result = run("diagnose", "-o", "json", *arguments)
    assert result.exit_code != 2, result.stderr
    diagnosis = json.loads(result.stdout)
    assert result.exit_code == {"healthy": 0, "fault": 1, "inconclusive": 3}[diagnosis["verdict"]]
    return diagnosis


def faults_in(diagnosis):
    """Each fault's id and culprits."""
    return [
        (finding["id"], {culprit["address"] for culprit in finding["culprits"]})
        for finding in diagnosis["findings"]
        if finding["severity"] == "fault"
    ]


def assert_true_to(truth, diagnosis):
    wanted, found = truth["fault"] or [], faults_in(diagnosis)
    assert sorted(rule for rule, _ in found) == sorted([wanted] if isinstance(wanted, str) else wanted)
    assert {address for _, culprits in found for address in culprits} == set(truth["culprits"])
    assert diagnosis["verdict"] == ("fault" if truth["fault"] else "healthy")
    if "location" in truth:
        (fault,) = (finding for finding in diagnosis["findings"] if finding["severity"] == "fault")
        assert fault["location"] == truth["location"]


@every_recording
def test_the_verdict_is_the_recorded_truth(recording):
    assert_true_to(recording.truth, diagnose(*recording.inputs, *recording.context))


@pytest.mark.parametrize("recording", OWN + SHARED)
@pytest.mark.sweep
def test_without_context_the_packets_still_tell_what_they_can(recording):
    truth, diagnosis = recording.truth, diagnose(*recording.inputs)
    skipped = {each["id"]: each["needs"] for each in diagnosis["skipped"]}
    assert all("--cluster" in skipped[rule] for rule in FOUND_IN_THE_CONTEXT)
    if truth["fault"] in FOUND_IN_THE_CONTEXT:
        assert all(culprits.isdisjoint(truth["innocent"]) for _, culprits in faults_in(diagnosis))
    elif not truth.get("needs_context"):
        assert_true_to(truth, diagnosis)


@every_recording
@pytest.mark.sweep
def test_exported_parquet_gives_the_same_findings(recording, tmp_path):
    exported = tmp_path / "flows.parquet"
    result = run("replay", *recording.inputs, "-o", "none", "-w", exported)
    assert result.exit_code == 0, result.stderr
    from_packets = diagnose(*recording.inputs, *recording.context)
    assert diagnose(exported, *recording.context)["findings"] == from_packets["findings"]


@pytest.mark.parametrize(
    "recording",
    [each for each in RECORDINGS if each.truth["fault"] in FOUND_IN_THE_CONTEXT],
    ids=lambda r: r.name,
)
def test_a_wrong_address_is_found_with_no_packets(recording):
    assert_true_to(recording.truth, diagnose(*recording.context))


def test_each_scenario_has_been_recorded_and_each_recording_can_be_remade():
    assert {each.name for each in RECORDINGS if not each.name.startswith("kubeadm-")} == set(scenarios())


@pytest.mark.parametrize("rule", sorted(set(RULE_IDS) - LIVE_ONLY))
def test_each_rule_is_recorded_broken_and_healthy(rule):
    assert Recording(PCAPS / rule).truth["fault"] == rule
    look_alikes = [each for each in RECORDINGS if each.name.startswith(f"{rule}-healthy")]
    assert {each.truth["fault"] for each in look_alikes} == {None}


@pytest.mark.parametrize("rule", sorted(RULE_IDS))
def test_each_rule_has_its_page_in_the_manual(rule):
    pages = REPOSITORY / "docs" / "faults"
    page = (pages / f"{rule}.md").read_text()
    assert all(f"## {heading}\n" in page for heading in ("Sign", "Causes", "Fix", "Look-alikes"))
    assert f"({rule}.md)" in (pages / "README.md").read_text()


def test_the_recordings_stay_small():
    assert sum(path.stat().st_size for path in PCAPS.glob("*/*")) < SIZE_BUDGET_BYTES


@pytest.mark.live
def test_scenarios_recorded_afresh_on_this_kernel_get_their_verdicts(tmp_path):
    names = [
        "firewall-reject",
        "listener-down-server",
        "node-ip-is-vip",
        "endpoint-is-vip-healthy-hypershift",
    ]
    assert record(names, tmp_path) == []
    for name in names:
        recording = Recording(tmp_path / name)
        assert_true_to(recording.truth, diagnose(*recording.inputs, *recording.context))
