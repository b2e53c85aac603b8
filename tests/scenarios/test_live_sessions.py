"""The faults before and after the handshake are named by `dialtrace live` with its default flags."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import Lab
from tests.probes.tracing import diagnosis_of, faults, live_command
from tests.scenarios.catalogue import scenarios
from tests.scenarios.stage import Stage

NAMES = [
    *("dns-failure", "dns-wrong-address", "proxy-in-the-way", "certificate-rejected", "server-hung"),
    *("balancer-no-backend", "slow-path", "packet-loss", "idle-timeout"),
]


class TracedStage(Stage):
    """Runs the probes where a recording runs tcpdump."""

    def observe(self, host):
        return live_command([host], "-o", "none", "-w", self.lab.directory / "flows.parquet")


def play_live(name):
    """The scenario's truth, and the diagnosis of its trace."""
    scenario = scenarios()[name]
    with Lab() as lab:
        stage = TracedStage(lab, scenario.setting)
        truth = scenario.play(stage)
        context = lab.directory / "cluster.yaml"
        context.write_text(stage.manifests.as_yaml())
        return truth, diagnosis_of(lab.directory / "flows.parquet", "--cluster", context)


@pytest.mark.live
def test_each_fault_is_named_from_a_live_trace():
    with ThreadPoolExecutor(len(NAMES)) as side_by_side:
        played = list(side_by_side.map(play_live, NAMES))
    assert [faults(diagnosis) for _, diagnosis in played] == [
        {truth.fault: list(truth.culprits)} for truth, _ in played
    ]
