"""What a loader hands over: programs and maps in the kernel."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dialtrace.probes.hooks import Hook

# setup.py puts the compiled probes here, and their source for bcc.
PROBE_FOLDER = Path(__file__).with_name("bpf")

MAPS = ("settings", "namespaces", "lost", "events", "exchanges")


@dataclass(frozen=True)
class LoadedProbes:
    programs: Mapping[Hook, int]  # descriptors; those that the kernel rejected are left out
    maps: Mapping[str, int]
    buffer_bytes: int
    perf_cpus: int  # 0 if `events` is a ring buffer
