"""The pytest plugin that hands a test its lab, or skips it where there can be none."""

import pytest

from tests.lab import Lab
from tests.lab.tools import LabUnavailable


@pytest.fixture
def lab():
    """An empty lab, removed however the test ends. Mark the test `live`."""
    with Lab() as built:
        yield built


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skipping_if_unavailable())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skipping_if_unavailable())


def _skipping_if_unavailable():
    try:
        return (yield)
    except LabUnavailable as reason:
        pytest.skip(str(reason))
