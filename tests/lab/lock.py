"""Labs run side by side, and a benchmark runs alone, so that nothing disturbs its timing."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

LOCK_PATH = "/run/lock/dialtrace-lab.lock"

_guard = threading.Lock()
_holders = 0
_descriptor = -1


@contextmanager
def lab_lock(*, shared: bool = False) -> Iterator[None]:
    """Re-entrant within a process, across its threads too. Do not call it under flock(1)."""
    global _holders, _descriptor
    with _guard:
        if _holders == 0:
            os.makedirs(os.path.dirname(LOCK_PATH), exist_ok=True)
            descriptor = os.open(LOCK_PATH, os.O_RDONLY | os.O_CREAT, 0o644)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
            except BaseException:
                os.close(descriptor)
                raise
            _descriptor = descriptor
        _holders += 1
    try:
        yield
    finally:
        with _guard:
            _holders -= 1
            if _holders == 0:
                os.close(_descriptor)
