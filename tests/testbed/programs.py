"""Kubernetes, etcd and CoreDNS from conda-forge and containerd from Debian, unpacked and never installed."""

import shutil
import tempfile
from pathlib import Path

from tests.lab.tools import run
from tests.testbed.layout import CACHE

_FROM_CONDA = ("kubernetes-server=1.34", "kubernetes-node=1.34", "kubernetes-client=1.34", "etcd", "coredns")
PREFIX = CACHE / "programs"
BIN = PREFIX / "bin"


def fetch() -> None:
    if (BIN / "containerd").exists():
        return
    shutil.rmtree(PREFIX, ignore_errors=True)
    CACHE.mkdir(parents=True, exist_ok=True)
    run(
        "micromamba",
        "create",
        "--yes",
        "--prefix",
        PREFIX,
        "--channel=conda-forge",
        *_FROM_CONDA,
        timeout=900,
    )
    # Installing Debian's package would start containerd on the machine itself.
    with tempfile.TemporaryDirectory() as scratch:
        run("apt-get", "-oAPT::Sandbox::User=root", "download", "containerd", cwd=scratch, timeout=600)
        run("dpkg-deb", "--extract", *Path(scratch).glob("*.deb"), scratch)
        for name in ("ctr", "containerd-shim-runc-v2", "containerd"):
            shutil.copy(Path(scratch, "usr/bin", name), BIN)
