"""Life raises no fault, and each fault is named, whichever way the evidence was collected."""

import json

import pytest

from tests.testbed.suite.selection import FAULTS, LIFE
from tests.testbed.verdicts import blamed, faults_in, from_the_logs

pytestmark = pytest.mark.live


def views(episodes, *sources):
    return pytest.mark.parametrize(
        ("episode", "node", "source"),
        [
            pytest.param(episode, node, source, id=f"{episode.name}-{node.name}-{source}")
            for episode in episodes
            for node in episode.seen_from
            for source in sources
            if (episode.name, source) != ("first-boot", "recording")  # there is no DaemonSet yet
        ],
    )


def summaries(findings):
    return [f"{finding['id']}: {finding.get('summary', '')}" for finding in findings]


def assert_names(findings, episode, culprits):
    assert [finding["id"] for finding in findings] == [episode.finds], summaries(findings)
    assert set() < blamed(findings[0]) <= {*culprits}, summaries(findings)


@views(LIFE, "capture", "live", "recording")
def test_ordinary_life_raises_no_fault(hearings, episode, node, source):
    diagnosis = hearings.verdict(episode, source, node)
    assert summaries(faults_in(diagnosis)) == []
    assert diagnosis["verdict"] == "healthy", json.dumps(diagnosis, indent=1)


@views(FAULTS, "capture", "live", "recording")
def test_the_fault_is_named_with_its_culprit(hearings, episode, node, source):
    diagnosis = hearings.verdict(episode, source, node)
    assert_names(faults_in(diagnosis), episode, hearings.play(episode).culprits)


@pytest.mark.parametrize("episode", LIFE + FAULTS, ids=lambda episode: episode.name)
def test_the_logs_give_the_right_answer_or_none(hearings, episode):
    evidence = hearings.play(episode)
    diagnosis = from_the_logs(evidence)
    if found := faults_in(diagnosis):
        assert [finding["id"] for finding in found] == [episode.finds], summaries(found)
        assert blamed(found[0]) <= {*evidence.culprits}  # a log line need not say who it was
    elif episode.finds:
        assert diagnosis["verdict"] == "inconclusive"
