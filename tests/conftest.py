import os

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.lab.fixtures"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("live") and os.geteuid() != 0:
        pytest.skip("live tests need root: run `sudo make test`")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.get_closest_marker("live") and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a live test may not be skipped in CI: {report.longrepr[-1]}"
    return report
