"""Creating, entering and removing the lab's network namespaces."""

import ctypes
import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.lab.tools import run

NETNS_DIRECTORY = Path("/run/netns")
_CLONE_NEWNET = 0x40000000
_NAME = re.compile(r"dtlab-(?P<pid>\d+)-\d+-.+")
_serials = itertools.count()


def unique_name(label: str) -> str:
    """The pid in it tells a later lab whether the owner is still alive."""
    return f"dtlab-{os.getpid()}-{next(_serials)}-{label}"


def create(label: str) -> str:
    name = unique_name(label)
    run("ip", "netns", "add", name)
    return name


def remove(name: str) -> None:
    run("ip", "netns", "delete", name, check=False)


def remove_stale() -> None:
    """Remove what a lab left behind because its process was killed outright."""
    for path in _orphans(NETNS_DIRECTORY):
        remove(path.name)
    for path in _orphans(Path(tempfile.gettempdir())):
        shutil.rmtree(path, ignore_errors=True)


def _orphans(directory: Path) -> Iterator[Path]:
    for path in directory.glob("dtlab-*"):
        owner = _NAME.fullmatch(path.name)
        if owner and not Path("/proc", owner["pid"]).exists():
            yield path


@contextmanager
def entered(name: str) -> Iterator[None]:
    """Move this thread into the namespace. A socket made there stays there afterwards."""
    with open("/proc/thread-self/ns/net", "rb") as home, open(NETNS_DIRECTORY / name, "rb") as target:
        _setns(target.fileno())
        try:
            yield
        finally:
            _setns(home.fileno())


_LIBC = ctypes.CDLL(None, use_errno=True)


def _setns(descriptor: int) -> None:
    # os.setns needs Python 3.12.
    if _LIBC.setns(descriptor, _CLONE_NEWNET) != 0:
        error = ctypes.get_errno()
        raise OSError(error, os.strerror(error))
