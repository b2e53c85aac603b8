"""The tests on the real cluster, which `make test-cluster` runs in one process and in this order.

A cluster that is up already is used and left up. Otherwise one is made for the run.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.testbed import cluster, images, machine, programs, workloads
from tests.testbed.life import LIFE
from tests.testbed.suite.selection import SHORT
from tests.testbed.verdicts import Hearings


def pytest_configure(config):
    config.addinivalue_line("markers", "not_in_ci: left out when SHORT is set")


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not (SHORT and item.get_closest_marker("not_in_ci"))]


@pytest.fixture(scope="session")
def machine_before():
    return machine.settings()


@pytest.fixture(scope="session")
def is_ours():
    return not cluster.is_up()


@pytest.fixture(scope="session")
def hearings(machine_before, is_ours):
    with ThreadPoolExecutor(1) as background:
        hearings = Hearings(background)
        try:
            if is_ours:
                programs.fetch()
                images.prepare()
                cluster.assemble()
                hearings.play(LIFE["first-boot"])
                workloads.deploy_recorder()
            yield hearings
        finally:
            if is_ours and not os.environ.get("KEEP_CLUSTER"):
                cluster.down()


@pytest.fixture
def testbed(hearings):
    """A cluster that is up and well."""
