from dialtrace.flows.batches import NativeRows

SYS_bpf: int

class ProbeTracker:
    """Turns events into rows. Use it from one Python thread."""

    def __init__(self, ports: bytes, max_flows: int, recording: bool = False) -> None: ...
    def connect(self, map_fd: int, size: int, cpu_count: int, /) -> None:
        """Map a ring buffer, or with a `cpu_count` a perf buffer of that size for each CPU."""
    def start(self) -> None:
        """Drain the buffers from now on, on a thread that never takes the GIL."""
    def finish(self) -> None:
        """Drain a last time, let go of the buffers, and make every flow a final row."""
    def feed(self, events: bytes, /) -> None: ...
    def add_to_survey(
        self, messages: bytes, netns: int, start_ns: int, owners: dict[int, tuple[int, bytes, bytes]], /
    ) -> None:
        """Keep sock_diag's or conntrack's netlink messages. `owners` has pid, comm and cgroups by inode."""
    def end_survey(self, closing_events: bytes, /) -> None: ...
    def wanted(self) -> dict[int, bool]:
        """The namespaces with something to survey, and whether that is urgent."""
    def take(self, snapshot: bool, /) -> tuple[NativeRows, NativeRows, tuple[int, int, int, int, int]]:
        """Final rows, open rows, and (clock_us, events, evicted, allocations failed, lookups left out)."""
    def take_lookups(self) -> NativeRows: ...
    def unrouted(self) -> list[tuple[int, bytes]]:
        """The namespace and destination of connects that failed at once, with no errno yet."""
    def vrrp_addresses(self) -> tuple[str, ...]: ...
    def news(self) -> int:
        """The count of events, plus that of the final rows waiting to be taken."""
    def take_recording(self) -> bytes: ...
