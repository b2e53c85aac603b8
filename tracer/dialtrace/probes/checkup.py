"""What `dialtrace doctor` looks at. It tries things, and trusts no version number."""

import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from enum import StrEnum

from dialtrace.errors import DialtraceError
from dialtrace.probes import features, netlink, pods
from dialtrace.probes.attachment import Attachment
from dialtrace.probes.btf import kernel_has_btf
from dialtrace.probes.libbpf import libbpf
from dialtrace.probes.privilege import require_privilege
from dialtrace.probes.processes import sees_every_process


class Health(StrEnum):
    OK = "ok"
    LIMITED = "limited"
    FAILED = "failed"


@dataclass(frozen=True)
class Check:
    health: Health
    subject: str
    detail: str


def check_up(loader: str) -> list[Check]:
    btf = "with BTF" if kernel_has_btf() else "without BTF"
    kernel = Check(
        Health.OK, "kernel", f"{platform.system()} {platform.release()} on {platform.machine()}, {btf}"
    )
    try:
        require_privilege()
    except DialtraceError as error:
        return [kernel, Check(Health.FAILED, "privilege", str(error)), _likely_loader(loader)]
    return [
        kernel,
        Check(Health.OK, "privilege", "may load probes"),
        *_probes(loader),
        _sockets(),
        *_owners(),
    ]


def _likely_loader(loader: str) -> Check:
    """All that can be said without privilege."""
    if loader == "bcc":
        return Check(Health.LIMITED, "loader", "bcc, as asked; not tried")
    if not kernel_has_btf():
        return Check(Health.LIMITED, "loader", "only bcc could work, as the kernel has no BTF; not tried")
    try:
        libbpf()
    except DialtraceError as error:
        return Check(Health.LIMITED, "loader", str(error))
    return Check(Health.OK, "loader", "libbpf is installed and the kernel has BTF; not tried")


def _probes(loader: str) -> Iterator[Check]:
    try:
        with ExitStack() as stack:
            probes = Attachment(stack, loader, os.sysconf("SC_PAGESIZE"))
            probes.attach(ports=frozenset(), namespaces=())
    except DialtraceError as error:
        yield Check(Health.FAILED, "loader", str(error))
        return
    if loader != "auto":
        why = "as asked"
    elif probes.passed_over:
        why = f"because with libbpf: {probes.passed_over['libbpf']}"
    else:
        why = "because the kernel has BTF, so no headers or compiler are needed"
    yield Check(Health.OK, "loader", f"{probes.loader}, {why}")
    yield Check(Health.OK, "probes", f"{len(probes.attached)} of {len(features.TRACEPOINTS)} attach")
    for notice in features.notices(probes.attached):
        yield Check(Health.LIMITED, "probes", notice)


def _sockets() -> Check:
    try:
        next(netlink.tcp_sockets(), None)
    except OSError as error:
        advice = "Connections older than a trace will be missing. Run: modprobe tcp_diag"
        return Check(Health.LIMITED, "sockets", f"sock_diag fails: {error.strerror}. {advice}")
    return Check(Health.OK, "sockets", "sock_diag lists the connections that are already open")


def _owners() -> Iterator[Check]:
    if not sees_every_process():
        yield Check(
            Health.LIMITED,
            "processes",
            "this container has its own pids, so older connections have no owner. Give its pod hostPID",
        )
    if folder := next(filter(os.path.isdir, pods.LOG_FOLDERS), None):
        yield Check(Health.OK, "pods", f"named from {folder}")
    else:
        yield Check(Health.OK, "pods", f"none to name: there is no {' or '.join(pods.LOG_FOLDERS)}")
