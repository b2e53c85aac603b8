"""The faults before and after the handshake are named by `dialtrace live` with its default flags."""

import pytest

from tests.probes.tracing import faults
from tests.scenarios.live import play_side_by_side

NAMES = [
    *("dns-failure", "dns-wrong-address", "proxy-in-the-way", "certificate-rejected", "server-hung"),
    *("balancer-no-backend", "slow-path", "packet-loss", "idle-timeout"),
]


@pytest.mark.live
def test_each_fault_is_named_from_a_live_trace():
    played = play_side_by_side(NAMES)
    assert [faults(diagnosis) for _, diagnosis in played] == [
        {truth.fault: list(truth.culprits)} for truth, _ in played
    ]
