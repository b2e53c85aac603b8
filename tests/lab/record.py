"""Remake pcaps/: `python -m tests.lab.record [NAME...]`, as root. A name may be a glob."""

import fnmatch
import os
import sys
import traceback
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from tests.lab.lock import lab_lock
from tests.lab.tools import LabUnavailable
from tests.scenarios.catalogue import scenarios
from tests.scenarios.recordings import PCAPS

# Scenarios mostly sleep. The bound keeps them within the kernel's neighbour table, which all
# namespaces share (1,024 entries by default).
SIDE_BY_SIDE = 32


def record(names: Iterable[str], directory: Path) -> list[str]:
    """Record each into its folder there. Returns those that failed, whose folders are left alone."""
    known = scenarios()
    longest_first = sorted(names, key=lambda name: -known[name].setting.duration_s)
    failed = []
    with lab_lock(shared=True):
        pool = ThreadPoolExecutor(SIDE_BY_SIDE)
        running = {pool.submit(known[name].record, directory / name): name for name in longest_first}
        try:
            for done in as_completed(running):
                error = done.exception()
                if isinstance(error, LabUnavailable):
                    raise error
                if error:
                    failed.append(running[done])
                    traceback.print_exception(error, limit=-3)
                print("FAILED" if error else "recorded", running[done], flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
    return failed


def main(patterns: list[str]) -> int:
    known = scenarios()
    for pattern in patterns:
        if not fnmatch.filter(known, pattern):
            print(f"no scenario is called {pattern}. There are: {', '.join(known)}", file=sys.stderr)
            return 2
    if os.geteuid() != 0:
        print("recording needs root, to create network namespaces", file=sys.stderr)
        return 2
    names = {name for pattern in patterns or ["*"] for name in fnmatch.filter(known, pattern)}
    try:
        failed = record(names, PCAPS)
    except LabUnavailable as reason:
        print(reason, file=sys.stderr)
        return 2
    if failed:
        print(f"not recorded: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
