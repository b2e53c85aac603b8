"""Build the images and trace the lab from inside them. It takes minutes, so only `make test-image` runs it.

The base comes from debootstrap and the image is entered with unshare and chroot, so that this needs
neither an image registry nor a container runtime. $BASE names an image to use instead.
"""

import json
import os
import subprocess
import uuid
from contextlib import ExitStack

import pytest

from tests.deploy.building import build, buildah

pytestmark = pytest.mark.live

# What the debug pod has: the node's network, processes and capabilities, a read-only root, the
# node's root at /host, an empty /tmp, and a /sys with no tracefs under it.
ENTER = """
root=$1; shift
mkdir -p $root/host
mount --bind $root $root
mount -o remount,bind,ro $root
mount -t proc proc $root/proc
mount -t sysfs sysfs $root/sys
mount -t tmpfs tmpfs $root/tmp
mount --rbind /dev $root/dev
mount --rbind -o ro / $root/host
test ! -e $root/sys/kernel/tracing/events
exec chroot $root env -i "$@"
"""


class Image:
    def __init__(self, cleanup, *flags):
        tag = f"localhost/dialtrace-test-{uuid.uuid4().hex[:8]}"
        build(tag, *flags)
        cleanup.callback(buildah, "rmi", tag)
        container = buildah("from", "--pull-never", tag)
        cleanup.callback(buildah, "rm", container)
        self.root = buildah("mount", container)
        self.config = json.loads(buildah("inspect", "--type=image", tag))["OCIv1"]["config"]

    def command(self, *argv):
        enter = ["unshare", "--mount", "--propagation=private", "sh", "-ec", ENTER, "sh", self.root]
        return [*enter, *self.config["Env"], *argv]

    def entrypoint(self, *arguments):
        return self.command(*self.config["Entrypoint"], *arguments)


@pytest.fixture(scope="module")
def images():
    with ExitStack() as cleanup:
        yield {"libbpf": Image(cleanup), "bcc": Image(cleanup, "--target=bcc")}


@pytest.mark.parametrize("loader", ["libbpf", "bcc"])
def test_the_image_traces_the_lab(images, lab, loader):
    master, worker = lab.host("master-0", "192.0.2.10/24"), lab.host("worker-0", "192.0.2.20/24")
    worker.serve(10250)
    flags = ["--netns", master.netns, "--node", "master-0", "--loader", loader, "-o", "json"]
    live = images[loader].entrypoint("live", *flags)
    tracer = master.spawn(*live, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    said = tracer.stderr.readline()
    assert said.startswith("tracing"), said
    assert [master.request(worker.address, port) for port in (10250, 6443)] == ["ok", "ECONNREFUSED"]
    tracer.terminate()
    rows = [json.loads(line) for line in tracer.communicate(timeout=60)[0].splitlines()]
    assert tracer.returncode == 0
    assert {row["client_node"] for row in rows} == {"master-0"}  # its addresses were found through /host
    assert sorted((row["server_role"], row["handshake"], row["pid"]) for row in rows) == [
        ("kas", "refused", os.getpid()),
        ("kubelet", "connected", os.getpid()),
    ]


def test_the_trimmed_image_has_all_that_the_pods_and_the_plugin_use(images, lab):
    script = """
        sleep 0; env true; kill -0 $$; sha256sum /dev/null >&2; tar -c /etc/passwd >/dev/null
        python3 -c 'import dialtrace_tui.app, dialtrace.cluster.apiserver, dialtrace.metrics.server'
        python3 -c 'from pyarrow.fs import S3FileSystem'
        python3 -c 'import ssl; assert ssl.create_default_context().get_ca_certs()'
        dialtrace demo port-filtered -o table | grep -q FAULT
        dialtrace record /tmp/recording --duration 1s --netns "$0"
        dialtrace replay /tmp/recording -o none -w /tmp/trace.parquet
        cat /tmp/trace.parquet | head -c 4
    """
    host = lab.host("master-0", "192.0.2.10/24")
    assert host.run(*images["libbpf"].command("sh", "-ec", script, host.netns)).stdout == "PAR1"
