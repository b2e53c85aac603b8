"""`make test-kernels`: the probes' live tests on other kernels. Name guests to run only those."""

import shlex
import sys
from dataclasses import dataclass

from tests.kernels import arm64
from tests.kernels.guest import run_in_guest
from tests.kernels.packages import kernel, programs

OUTCOMES = "tests/probes/test_outcomes.py"
WHOLE_MACHINE = "tests/kernels/whole_machine.py"
SOCKETS = "tests/probes/test_connections.py tests/probes/test_nat.py"
DROPS = "tests/probes/test_drops.py"
PAYLOAD = "tests/probes/test_payload.py tests/probes/test_paths.py"
OVN = "tests/kernels/ovn.py"
OVN_PACKAGES = (
    *("ovn-central", "ovn-common", "ovn-host", "openvswitch-common", "openvswitch-switch"),
    *("libnuma1", "libunbound8", "libevent-2.1-7", "libxdp1"),
)
LOAD_ON_ARM64 = "tests/kernels/arm64.py"
HIDE_BTF = "mount -t tmpfs none /sys/kernel/btf"


@dataclass(frozen=True)
class Guest:
    suite: str
    series: str
    tests: str
    setup: str = ""


GUESTS = {
    "6.12": Guest("trixie", "6.12", f"{OUTCOMES} {SOCKETS} {DROPS} {PAYLOAD} -k 'not bcc'"),
    "6.12-ovn": Guest("trixie", "6.12", OVN),
    "6.12-arm64": Guest("trixie", "6.12", LOAD_ON_ARM64),
    "6.1": Guest("bookworm", "6.1", f"{OUTCOMES} {SOCKETS} {DROPS} {PAYLOAD} -k 'not bcc'"),
    "6.1-whole": Guest("bookworm", "6.1", WHOLE_MACHINE),
    "5.10": Guest("bullseye", "5.10", f"{OUTCOMES} {SOCKETS} {PAYLOAD} -k 'not bcc and not multipath'"),
    # As on a kernel built without BTF, bcc must work from the kernel's own headers.
    "5.10-no-btf": Guest("bullseye", "5.10", f"{OUTCOMES} -k bcc", HIDE_BTF),
}


def ovn_setup() -> str:
    """ovsdb-server wants to write in /tmp, whatever TMPDIR says."""
    return f"mount -t tmpfs none /tmp; export DIALTRACE_OVN={programs('ovn', OVN_PACKAGES)}"


def main(names: list[str]) -> int:
    if unknown := set(names) - GUESTS.keys():
        sys.exit(f"there is no guest called {', '.join(unknown)}. There are: {', '.join(GUESTS)}")
    pytest = f"{shlex.quote(sys.executable)} -m pytest -q --color=no --tb=short -p no:cacheprovider"
    passed = {}
    for name in names or GUESTS:
        guest = GUESTS[name]
        if guest.tests == LOAD_ON_ARM64:
            passed[name] = arm64.probes_load(guest.suite, guest.series)
            continue
        setup = ovn_setup() if guest.tests == OVN else guest.setup
        script = f"uname -sr\n{setup}\n{pytest} {guest.tests}"
        passed[name] = run_in_guest(kernel(guest.suite, guest.series), script)
    for name, result in passed.items():
        print(f"{name}: {'passed' if result else 'FAILED'}")
    return 0 if all(passed.values()) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
