"""Runs a shell script under another kernel, in QEMU, on a read-only view of this machine's files."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.lab.tools import REPOSITORY, program

PASSED = "the guest's script passed"
TIME_LIMIT_S = 1200

# The kernel runs modprobe in this first root, so the modules are linked into it too.
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /boot-modules/*; do insmod $module; done
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
ln -s /host{tree}/lib/modules /lib/modules
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mount -t devtmpfs dev /host/dev
mount -t tmpfs run /host/run
mount -t cgroup2 cgroup /host/sys/fs/cgroup
mount --bind /host{tree}/lib/modules /host/usr/lib/modules
mount --bind /host{tree}/usr/src /host/usr/src
mkdir /host/run/lock /host/run/tmp
cp /script /host/run/script
chroot /host /bin/sh -e /run/script && echo "{passed}"
poweroff -f
"""


def run_in_guest(tree: Path, script: str) -> bool:
    """Shows the guest's console. It has no network device."""
    [kernel] = tree.glob("boot/vmlinuz-*")
    settings = {
        "PATH": os.environ["PATH"] + ":/usr/sbin",
        "TMPDIR": "/run/tmp",
        "DIALTRACE_DISPOSABLE_KERNEL": "1",
    }
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in settings.items())
    with tempfile.TemporaryDirectory() as scratch:
        initramfs = _initramfs(Path(scratch), tree, f"{exports}cd {shlex.quote(str(REPOSITORY))}\n{script}\n")
        files = "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"
        return boot("x86_64", "ttyS0", kernel, initramfs, "-cpu", "Nehalem", "-virtfs", files)


def boot(architecture: str, console: str, kernel: Path, initramfs: Path, *machine: str) -> bool:
    command = [
        *("timeout", "--foreground", str(TIME_LIMIT_S), program(f"qemu-system-{architecture}"), *machine),
        *("-accel", "tcg", "-smp", "1", "-m", "2G", "-nic", "none"),
        *("-display", "none", "-no-reboot", "-kernel", kernel, "-initrd", initramfs),
        *("-append", f"console={console} quiet loglevel=1 panic=-1 mitigations=off"),
        *("-serial", "stdio", "-monitor", "none"),
    ]
    passed = False
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as qemu:
        for line in qemu.stdout:
            text = line.decode(errors="replace").rstrip()
            passed |= text.endswith(PASSED)
            print(text, flush=True)
    return passed


def _initramfs(scratch: Path, tree: Path, script: str) -> Path:
    root = scratch / "root"
    for folder in ("bin", "sbin", "lib", "host", "boot-modules"):
        (root / folder).mkdir(parents=True)
    shutil.copy(program("busybox"), root / "bin")
    (root / "sbin" / "modprobe").symlink_to("/bin/busybox")
    for index, module in enumerate(_boot_modules(tree)):
        shutil.copy(module, root / "boot-modules" / f"{index:02}-{module.name}")
    (root / "script").write_text(script)
    return archived(root, INIT.format(tree=tree, passed=PASSED))


def archived(root: Path, init: str) -> Path:
    (root / "init").write_text(init)
    (root / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    archive = root.with_name("initramfs.cpio")
    cpio = [program("cpio"), "--quiet", "--create", "--format=newc", "-O", archive]
    subprocess.run(cpio, input=names, text=True, cwd=root, check=True)
    return archive


def _boot_modules(tree: Path) -> list[Path]:
    """Those that mounting the host's files takes, in the order to load them."""
    [release] = (tree / "lib" / "modules").iterdir()
    wanted = ["virtio_pci", "9pnet_virtio", "9p"]
    modprobe = [program("modprobe"), "-d", tree, "-S", release.name, "--show-depends", "--all", *wanted]
    lines = subprocess.run(modprobe, check=True, capture_output=True, text=True).stdout.splitlines()
    return list(dict.fromkeys(Path(line.split()[1]) for line in lines if line.startswith("insmod")))
