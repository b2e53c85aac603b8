"""The image and the DaemonSet, as containerd runs them."""

import tarfile

import pytest

from tests.testbed import api, images
from tests.testbed.node import LAPTOP, NODES

pytestmark = [pytest.mark.live, pytest.mark.usefixtures("testbed")]

MAX_UNPACKED_BYTES = 250_000_000


def test_the_image_is_small():
    with tarfile.open(images.archive(images.DIALTRACE)) as archive:  # its layers are not compressed
        assert 50_000_000 < sum(member.size for member in archive) < MAX_UNPACKED_BYTES


def test_each_recorder_has_lived_through_every_fault_and_serves_metrics():
    recorders = api.listed("pods", "--namespace=dialtrace", "--selector=app.kubernetes.io/component=recorder")
    restarts = {
        pod["spec"]["nodeName"]: pod["status"]["containerStatuses"][0]["restartCount"] for pod in recorders
    }
    assert restarts == dict.fromkeys(NODES, 0)
    fetch = "import sys, urllib.request as web; print(web.urlopen(sys.argv[1]).read().decode())"
    for node in NODES.values():
        metrics = LAPTOP.run("python3", "-c", fetch, f"http://{node.address}:9759/metrics").stdout
        assert "dialtrace_connects_total{" in metrics
