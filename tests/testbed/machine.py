"""What the cluster must leave as it found it, as text that can be compared."""

import os
import re
from contextlib import suppress
from pathlib import Path

from tests.lab.tools import run
from tests.testbed import cgroups

_COUNTERS = ("/proc/sys/kernel/ns_last_pid", "/proc/sys/kernel/perf_event_max_sample_rate")
_ACTIONS = ("/proc/sys/vm/stat_refresh",)  # reading it makes the kernel work
_CGROUP_SETTINGS = (
    *("cpu.shares", "cpu.cfs_quota_us", "cpuset.cpus", "memory.limit_in_bytes", "pids.max", "devices.list"),
    *("cpu.weight", "cpu.max", "memory.max", "cgroup.subtree_control"),
)


def settings() -> dict[str, str]:
    """Sysctls, links, routes, firewall and mounts, and the cgroups that the cluster's subtree hangs from."""
    files = [path for path in Path("/proc/sys").rglob("*") if str(path) not in _COUNTERS + _ACTIONS]
    files = [path for path in files if path.is_file() and path.stat().st_mode & 0o200]
    files += Path("/sys/module/nf_conntrack/parameters").glob("*")
    for hierarchy in cgroups.hierarchies():
        files += (
            folder / name for folder in (hierarchy.mount, hierarchy.parent) for name in _CGROUP_SETTINGS
        )
    found = {}
    for path in files:
        with suppress(OSError):
            found[str(path)] = path.read_text()
    for command in (
        "ip -brief address",
        "ip route show table all",
        "ip -6 route",
        "nft --stateless list ruleset",
    ):
        found[command] = re.sub(r"expires \d+sec", "", run(*command.split()).stdout)
    mounts = Path("/proc/self/mounts").read_text().splitlines()
    found["mounts"] = "\n".join(line for line in mounts if re.search("kubelet|containerd|testbed/", line))
    found["kubelets' cgroups"] = "\n".join(sorted(_stray_cgroups()))
    return found


def _stray_cgroups():
    for folder, children, _ in os.walk(cgroups.ROOT):
        children[:] = (child for child in children if child != cgroups.SUBTREE)
        yield from (f"{folder}/{child}" for child in children if child.startswith(("kubepods", "k8s.io")))
