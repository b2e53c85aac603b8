"""What a loader hands over: programs and maps in the kernel, and the calls that reach them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

# setup.py puts the compiled probes here, and their source for bcc.
PROBE_FOLDER = Path(__file__).with_name("bpf")

MAPS = ("settings", "namespaces", "lost", "events")


@dataclass(frozen=True)
class Loaded:
    programs: Mapping[str, int]  # descriptors by tracepoint; those that the kernel rejected are left out
    maps: Mapping[str, int]
    buffer_bytes: int
    perf_cpus: int  # 0 if `events` is a ring buffer
    attach: Callable[[bytes, int], int]  # (tracepoint, program) to a descriptor, negative on failure
    update: Callable[[int, bytes, bytes, int], int]
    lookup: Callable[[int, bytes, object], int]
