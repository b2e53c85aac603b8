"""Loads the probes into an arm64 kernel: its verifier, its JIT and its types. Nothing is traced there."""

import shutil
import tempfile
from pathlib import Path
from unittest import mock

from setup import compile_probes
from tests.kernels.guest import PASSED, archived, boot
from tests.kernels.packages import kernel, programs

PACKAGES = ("busybox-static", "bpftool", "libc6", "libcap2", "libelf1", "zlib1g")
INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t bpf bpf /sys/fs/bpf
uname -srm
bpftool prog loadall /portable.o /sys/fs/bpf/portable && bpftool prog loadall /direct.o /sys/fs/bpf/direct &&
    ls /sys/fs/bpf/* && echo "{PASSED}"
poweroff -f
"""


def probes_load(suite: str, series: str) -> bool:
    [image] = kernel(suite, series, "arm64").glob("boot/vmlinuz-*")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "root")
        shutil.copytree(programs("arm64", PACKAGES, "arm64"), root, symlinks=True)
        with mock.patch("platform.machine", return_value="aarch64"):
            compile_probes(root / "portable.o")
            compile_probes(root / "direct.o", "-DDIRECT_READS")
        machine = ("-machine", "virt", "-cpu", "cortex-a57")
        return boot("aarch64", "ttyAMA0", image, archived(root, INIT), *machine)
