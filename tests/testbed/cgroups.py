"""The cluster's own subtree in each cgroup hierarchy. Every lasting process of the cluster is in it."""

import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.lab.tools import LabError
from tests.testbed.layout import STATE

ROOT = Path("/sys/fs/cgroup")
SUBTREE = "dialtrace-testbed"
_RECORD = STATE / "cgroups"  # a later process may be in another cgroup, and could not work them out
_CPU_SHARES = 4096  # four times the default: on a busy machine, starved kubelets lose their leases


@dataclass(frozen=True)
class Hierarchy:
    mount: Path
    kind: str  # cgroup or cgroup2
    options: tuple[str, ...]  # a version 1 hierarchy's controllers, or its name

    @property
    def parent(self) -> Path:
        """Below this process's own cgroup, so that its limits hold for the cluster too.

        Version 2 gives no controllers to the children of a cgroup that has processes.
        """
        if self.mount == ROOT:
            return ROOT
        lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
        own = next(path for _, names, path in lines if set(filter(None, names.split(","))) == {*self.options})
        return self.mount / own.lstrip("/")

    @property
    def mount_command(self) -> str:
        named = any(option.startswith("name=") for option in self.options)
        options = ",".join(["rw", *(["none"] if named else []), *self.options])
        return f"mkdir -p {self.mount}; mount -t {self.kind} -o {options} cgroup {self.mount}"


def hierarchies() -> list[Hierarchy]:
    own = Path("/proc/self/cgroup").read_text().splitlines()
    known = {name for line in own for name in line.split(":")[1].split(",")}
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    return [
        Hierarchy(Path(path), kind, tuple(option for option in options.split(",") if option in known))
        for _, path, kind, options, *_ in mounts
        if kind in ("cgroup", "cgroup2") and Path(path).is_relative_to(ROOT)
    ]


def subtrees() -> list[Path]:
    return [Path(line) for line in _RECORD.read_text().splitlines()] if _RECORD.exists() else []


def create(hosts: Iterable[str]) -> None:
    """A cgroup for each host, and `system` in it for what is not a pod."""
    _RECORD.write_text("".join(f"{each.parent / SUBTREE}\n" for each in hierarchies()))
    for subtree in subtrees():
        subtree.mkdir()
        if (subtree / "cpu.shares").exists():
            (subtree / "cpu.shares").write_text(str(_CPU_SHARES))
        if (subtree / "cgroup.clone_children").exists() and (subtree / "cpuset.cpus").exists():
            for name in ("cpuset.cpus", "cpuset.mems"):  # a new cpuset is empty, and admits no process
                (subtree / name).write_text((subtree.parent / name).read_text())
            (subtree / "cgroup.clone_children").write_text("1")
        if subtree.parent == ROOT:
            offered = (subtree / "cgroup.controllers").read_text().split()
            (subtree / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in offered))
        for host in hosts:
            (subtree / host / "system").mkdir(parents=True)


def join_command(path: str) -> str:
    """Shell that moves itself into this cgroup of the subtree."""
    return "".join(f"echo $$ > '{subtree / path}/cgroup.procs'\n" for subtree in subtrees())


def processes(path: str = "") -> set[int]:
    found = set()
    for subtree in subtrees():
        for folder, _, _ in os.walk(subtree / path):
            with suppress(OSError):  # a container's cgroup can go at any time
                found.update(map(int, Path(folder, "cgroup.procs").read_text().split()))
    return found


def remove() -> None:
    """End every process in the subtree, and remove it."""
    deadline_s = time.monotonic() + 60
    while left := [subtree for subtree in subtrees() if subtree.exists()]:
        if time.monotonic() > deadline_s:
            raise LabError(f"cannot remove {left[0]}, which holds the processes {sorted(processes())}")
        for pid in processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.2)
        for subtree in left:
            for folder, _, _ in os.walk(subtree, topdown=False):
                with suppress(OSError):
                    os.rmdir(folder)
