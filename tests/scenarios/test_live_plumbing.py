"""The faults in the cluster's own plumbing are named by `dialtrace live` with its default flags."""

import pytest

from tests.probes.tracing import faults
from tests.scenarios.live import play_side_by_side

NAMES = [
    *("webhook-unreachable", "service-no-endpoints", "service-not-translated", "overlay-blocked"),
    *("asymmetric-return", "etcd-partition", "advertised-address-wrong"),
]


@pytest.mark.live
def test_each_fault_is_named_from_a_live_trace():
    played = play_side_by_side(NAMES)
    assert [faults(diagnosis) for _, diagnosis in played] == [
        {truth.fault: list(truth.culprits)} for truth, _ in played
    ]
