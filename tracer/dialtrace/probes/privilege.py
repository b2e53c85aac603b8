"""Whether this process may load probes."""

import re
import resource
from contextlib import suppress
from pathlib import Path

from dialtrace.errors import DialtraceError

_CAP_SYS_ADMIN = 21  # enough alone, and all that kernels before 5.8 know
_NEEDED = {"CAP_BPF": 39, "CAP_PERFMON": 38}
_WHOLE_UID_MAP = ["0", "0", "4294967295"]
_ADVICE = "Run as root, or in a debug pod with --profile=sysadmin"


def require_privilege() -> None:
    try:
        status = Path("/proc/self/status").read_text(errors="replace")
    except OSError as error:
        raise DialtraceError("live tracing needs Linux, with /proc mounted") from error
    found = re.search(r"^CapEff:\s*(\w+)", status, re.MULTILINE)
    held = int(found[1], 16) if found else 0
    missing = [name for name, bit in _NEEDED.items() if not held >> bit & 1]
    if missing and not held >> _CAP_SYS_ADMIN & 1:
        raise DialtraceError(f"cannot load the probes: this process lacks {' and '.join(missing)}. {_ADVICE}")
    uid_map = Path("/proc/self/uid_map")
    if uid_map.exists() and uid_map.read_text().split() != _WHOLE_UID_MAP:
        raise DialtraceError(
            f"cannot load the probes: this process is root only inside a user namespace. {_ADVICE}"
        )


def allow_locked_memory() -> None:
    """Kernels before 5.11 count BPF maps against this limit."""
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
