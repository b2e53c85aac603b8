"""Finding network namespaces, and stepping into them."""

import ctypes
import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from glob import glob

from dialtrace.errors import DialtraceError
from dialtrace.text import printable

_OWN = "/proc/thread-self/ns/net"
_NAMED = ("/run/netns", "/host/run/netns")  # a debug pod has the node's root at /host
_CLONE_NEWNET = 0x40000000
_NS_GET_NSTYPE = 0xB703

_libc = ctypes.CDLL(None, use_errno=True)


def named_namespaces(names: Sequence[str]) -> dict[int, str]:
    """Paths by inode, for names as `ip netns` lists them or paths such as /proc/PID/ns/net."""
    found = {}
    for name in names:
        candidates = [name] if "/" in name else [f"{folder}/{name}" for folder in _NAMED]
        path = next(filter(os.path.exists, candidates), candidates[0])
        try:
            with _opened(path) as descriptor:
                if not _is_network_namespace(descriptor):
                    raise DialtraceError(
                        f"{printable(path)} is not a network namespace. "
                        "Give --netns a name from `ip netns list`, or /proc/PID/ns/net"
                    )
                found[os.fstat(descriptor).st_ino] = path
        except OSError as error:
            raise DialtraceError(
                f"cannot open the network namespace {printable(path)}: {error.strerror}. "
                "`ip netns list` shows the names; a process's is /proc/PID/ns/net"
            ) from error
    return found


def all_namespaces() -> dict[int, str]:
    """Those with a process or a name. The paths that last longest win."""
    paths = [*reversed(_process_namespaces()), *(path for folder in _NAMED for path in glob(f"{folder}/*"))]
    nsfs = os.stat(_OWN).st_dev
    found = {}
    for path in (*paths, _OWN):
        with suppress(OSError):
            if (status := os.stat(path)).st_dev == nsfs:
                found[status.st_ino] = path
    return found


def _process_namespaces() -> list[str]:
    return [f"/proc/{name}/ns/net" for name in os.listdir("/proc") if name.isdigit()]


@contextmanager
def entered(inode: int, path: str) -> Iterator[None]:
    """Move this thread into a namespace. It is never held for longer: that would keep a dead pod's alive."""
    with _opened(_OWN) as home, _opened(path) as away:
        if os.fstat(away).st_ino != inode:
            raise FileNotFoundError(f"{path} is now another namespace")
        if os.fstat(home).st_ino == inode:
            yield
            return
        _set_namespace(away)
        try:
            yield
        finally:
            _set_namespace(home)


def _set_namespace(descriptor: int) -> None:
    if _libc.setns(descriptor, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _is_network_namespace(descriptor: int) -> bool:
    is_namespace = os.fstat(descriptor).st_dev == os.stat(_OWN).st_dev
    return is_namespace and fcntl.ioctl(descriptor, _NS_GET_NSTYPE) == _CLONE_NEWNET


@contextmanager
def _opened(path: str) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
