import pytest

pytest.register_assert_rewrite("tests.probes.outcomes")


@pytest.fixture
def worker(lab):
    return lab.host("worker", "192.0.2.1/24", "2001:db8::1/64")


@pytest.fixture
def master(lab):
    return lab.host("master", "192.0.2.10/24", "2001:db8::10/64")
