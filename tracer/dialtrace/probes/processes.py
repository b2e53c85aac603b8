"""What /proc knows about the processes behind sockets."""

import os
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.schema import FAILED

Owners = dict[int, tuple[int, bytes, bytes]]  # pid, comm and cgroups, by socket inode

_INITIAL_PID_NAMESPACE = 0xEFFFFFFC  # PROC_PID_INIT_INO
_MAX_WATCHED = 1024
_MAX_EXITED = 4096


def sees_every_process() -> bool:
    """The probes report the node's pids, which mean nothing in a container with its own."""
    try:
        return os.stat("/proc/self/ns/pid").st_ino == _INITIAL_PID_NAMESPACE
    except OSError:
        return True  # a kernel without pid namespaces


def socket_owners() -> Owners:
    owners: Owners = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if inodes := _socket_inodes(pid):
                comm = Path(f"/proc/{pid}/comm").read_bytes().removesuffix(b"\n")
                # Of those that share a socket the later wins: a worker, not what started it.
                owners |= dict.fromkeys(inodes, (int(pid), comm, Path(f"/proc/{pid}/cgroup").read_bytes()))
    return owners


def _socket_inodes(pid: str) -> list[int]:
    inodes = []
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        try:
            target = os.readlink(f"/proc/{pid}/fd/{descriptor}")
        except OSError:
            continue
        if target.startswith("socket:["):
            inodes.append(int(target[8:-1]))
    return inodes


class ExitWatch:
    """Which clients had a connect fail and have since exited. Both lists keep their newest."""

    def __init__(self) -> None:
        self._watched: dict[int, None] = {}
        self._exited: dict[int, None] = {}
        self._can_tell = sees_every_process()
        self.exited: frozenset[int] = frozenset()

    def add(self, rows: pa.Table) -> None:
        if not rows.num_rows or not self._can_tell:
            return
        failed = pc.is_in(rows["handshake"], pa.array(FAILED, pa.string()))
        for pid in pc.unique(rows["pid"].filter(failed)).drop_null().to_pylist():
            self._watched.pop(pid, None)
            self._watched[pid] = None

    def check(self) -> None:
        if not self._watched:
            return
        for pid in list(self._watched):
            self._exited.pop(pid, None)  # the number may be in use again
            if not _is_running(pid):
                del self._watched[pid]
                self._exited[pid] = None
        self._watched = dict.fromkeys(list(self._watched)[-_MAX_WATCHED:])
        self._exited = dict.fromkeys(list(self._exited)[-_MAX_EXITED:])
        self.exited = frozenset(self._exited)


def _is_running(pid: int) -> bool:
    try:
        status = Path(f"/proc/{pid}/stat").read_bytes()
    except OSError:
        return False
    return status.rpartition(b") ")[2][:1] not in (b"Z", b"X")
