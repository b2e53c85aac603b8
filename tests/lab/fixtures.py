"""The pytest plugin that hands a test its lab."""

import pytest

from tests.lab import Lab


@pytest.fixture
def lab():
    """An empty lab, removed however the test ends. Mark the test `live`."""
    with Lab() as built:
        yield built
