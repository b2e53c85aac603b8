"""Ordinary life, then the faults, one after another. Their verdicts are checked later."""

import pytest

from tests.testbed.suite.selection import FAULTS, LIFE

pytestmark = pytest.mark.live


@pytest.mark.parametrize("episode", LIFE + FAULTS, ids=lambda episode: episode.name)
def test_it_happens_and_the_cluster_is_well_afterwards(hearings, episode):
    evidence = hearings.play(episode)
    assert bool(evidence.culprits) == bool(episode.finds)
    for node in episode.seen_from:
        assert (evidence.folder / node.name / "live.parquet").exists()
