"""Remake pcaps/: `python -m tests.lab.record [NAME...]`, as root. A name may be a glob."""

import fnmatch
import os
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed

from tests.lab.lock import lab_lock
from tests.scenarios.catalogue import scenarios
from tests.scenarios.recordings import PCAPS

# Scenarios mostly sleep. The bound keeps them within the kernel's neighbour table, which all
# namespaces share (1,024 entries by default).
SIDE_BY_SIDE = 32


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
    longest_first = sorted((known[name] for name in names), key=lambda scenario: -scenario.setting.duration_s)
    failures = 0
    with lab_lock():
        pool = ThreadPoolExecutor(SIDE_BY_SIDE)
        running = {pool.submit(each.record, PCAPS / each.name): each.name for each in longest_first}
        try:
            for done in as_completed(running):
                if error := done.exception():
                    failures += 1
                    print(f"FAILED {running[done]}", file=sys.stderr)
                    traceback.print_exception(error, limit=-3)
                else:
                    print(f"recorded {running[done]}", flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
