"""`make test-kernels`: the probes' live tests on other kernels. Name guests to run only those."""

import shlex
import sys
from dataclasses import dataclass

from tests.kernels.guest import run_in_guest
from tests.kernels.packages import unpacked
from tests.lab.lock import lab_lock

OUTCOMES = "tests/probes/test_outcomes.py"
WHOLE_MACHINE = "tests/kernels/whole_machine.py"
SOCKETS = "tests/probes/test_connections.py tests/probes/test_nat.py"
DROPS = "tests/probes/test_drops.py"
HIDE_BTF = "mount -t tmpfs none /sys/kernel/btf"


@dataclass(frozen=True)
class Guest:
    suite: str
    series: str
    tests: str
    setup: str = ""


GUESTS = {
    "6.1": Guest("bookworm", "6.1", f"{OUTCOMES} {SOCKETS} {DROPS} -k 'not bcc'"),
    "6.1-whole": Guest("bookworm", "6.1", WHOLE_MACHINE),
    "5.10": Guest("bullseye", "5.10", f"{OUTCOMES} {SOCKETS} -k 'not bcc and not multipath'"),
    # As on a kernel built without BTF, bcc must work from the kernel's own headers.
    "5.10-no-btf": Guest("bullseye", "5.10", f"{OUTCOMES} -k bcc", HIDE_BTF),
}


def main(names: list[str]) -> int:
    if unknown := set(names) - GUESTS.keys():
        sys.exit(f"there is no guest called {', '.join(unknown)}. There are: {', '.join(GUESTS)}")
    pytest = f"{shlex.quote(sys.executable)} -m pytest -q --color=no --tb=short -p no:cacheprovider"
    passed = {}
    for name in names or GUESTS:
        guest = GUESTS[name]
        tree = unpacked(guest.suite, guest.series)
        with lab_lock(shared=True):
            passed[name] = run_in_guest(tree, f"uname -sr\n{guest.setup}\n{pytest} {guest.tests}")
    for name, result in passed.items():
        print(f"{name}: {'passed' if result else 'FAILED'}")
    return 0 if all(passed.values()) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
