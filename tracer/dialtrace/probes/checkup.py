"""What `dialtrace doctor` looks at. It tries things, and trusts no version number."""

import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from enum import StrEnum

from dialtrace.errors import DialtraceError
from dialtrace.probes import netlink, pods
from dialtrace.probes.attachment import Attachment
from dialtrace.probes.btf import kernel_has_btf
from dialtrace.probes.hooks import CONNECTS, SYSTEM_CALLS
from dialtrace.probes.libbpf import libbpf
from dialtrace.probes.options import LiveOptions
from dialtrace.probes.privilege import require_privilege
from dialtrace.probes.processes import sees_every_process


class Health(StrEnum):
    OK = "ok"
    LIMITED = "limited"
    FAILED = "failed"


@dataclass(frozen=True)
class Observation:
    health: Health
    subject: str
    detail: str


def check_up(loader: str) -> list[Observation]:
    btf = "with BTF" if kernel_has_btf() else "without BTF"
    kernel = Observation(
        Health.OK, "kernel", f"{platform.system()} {platform.release()} on {platform.machine()}, {btf}"
    )
    try:
        require_privilege()
    except DialtraceError as error:
        return [kernel, Observation(Health.FAILED, "privilege", str(error)), _likely_loader(loader)]
    return [
        kernel,
        Observation(Health.OK, "privilege", "may load probes"),
        *_probes(loader),
        _sockets(),
        *_owners(),
    ]


def _likely_loader(loader: str) -> Observation:
    """All that can be said without privilege."""
    if loader == "bcc":
        return Observation(Health.LIMITED, "loader", "bcc, as asked; not tried")
    if not kernel_has_btf():
        return Observation(
            Health.LIMITED, "loader", "only bcc could work, as the kernel has no BTF; not tried"
        )
    try:
        libbpf()
    except DialtraceError as error:
        return Observation(Health.LIMITED, "loader", str(error))
    return Observation(Health.OK, "loader", "libbpf is installed and the kernel has BTF; not tried")


def _probes(loader: str) -> Iterator[Observation]:
    try:
        with ExitStack() as stack:
            probes = Attachment(stack, LiveOptions(loader=loader), os.sysconf("SC_PAGESIZE"))
    except DialtraceError as error:
        yield Observation(Health.FAILED, "loader", str(error))
        return
    if loader != "auto":
        why = "as asked"
    elif probes.passed_over:
        why = f"because with libbpf: {probes.passed_over['libbpf']}"
    else:
        why = "because the kernel has BTF, so no headers or compiler are needed"
    yield Observation(Health.OK, "loader", f"{probes.loader}, {why}")
    for hook in probes.attached:
        yield Observation(Health.OK, "hook", f"{hook.name}: {hook.cost}")
    if CONNECTS[0] in probes.attached:
        instead = f"{SYSTEM_CALLS.name}, by `live` only and in place of cgroup/connect: {SYSTEM_CALLS.cost}"
        yield Observation(Health.OK, "hook", instead)
    for notice in probes.notices:
        yield Observation(Health.LIMITED, "probes", notice)


def _sockets() -> Observation:
    try:
        next(netlink.tcp_sockets(), None)
    except OSError as error:
        advice = "Connections older than a trace will be missing. Run: modprobe tcp_diag"
        return Observation(Health.LIMITED, "sockets", f"sock_diag fails: {error.strerror}. {advice}")
    return Observation(Health.OK, "sockets", "sock_diag lists the connections that are already open")


def _owners() -> Iterator[Observation]:
    if not sees_every_process():
        yield Observation(
            Health.LIMITED,
            "processes",
            "this container has its own pids, so older connections have no owner. Give its pod hostPID",
        )
    if folder := next(filter(os.path.isdir, pods.LOG_FOLDERS), None):
        yield Observation(Health.OK, "pods", f"named from {folder}")
    else:
        yield Observation(Health.OK, "pods", f"none to name: there is no {' or '.join(pods.LOG_FOLDERS)}")
