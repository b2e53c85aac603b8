"""One symptom with four causes, traced live from both ends.

As root, `python -m tests.fleet.both_ends` remakes pcaps/live-location-*/.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dialtrace.flows.schema import Location
from tests.lab import Lab
from tests.probes.tracing import live_command
from tests.scenarios.recordings import PCAPS

CLIENT, SERVER = "192.0.2.10", "198.51.100.20"
BLOCKED, OPEN = 6443, 22623
FAILURES = 4
_DEADLINE_S = 3.5


def recorded(location: Location) -> Path:
    return PCAPS / f"live-location-{location}"


def trace_both_ends(lab: Lab, location: Location, directory: Path) -> None:
    """Writes worker-0.parquet and master-0.parquet."""
    router = lab.router("router", lan="192.0.2.1/24", far="198.51.100.1/24")
    worker = lab.host("worker-0", f"{CLIENT}/24", gateway="192.0.2.1")
    master = lab.host("master-0", f"{SERVER}/24", network="far", gateway="198.51.100.1")
    for port in (BLOCKED, OPEN):
        master.serve(port)
    host, match, hook = {
        Location.CLIENT_NODE: (worker, "dport", "output"),
        Location.FORWARD_PATH: (router, "dport", "forward"),
        Location.SERVER_NODE: (master, "dport", "input"),
        Location.RETURN_PATH: (router, "sport", "forward"),
    }[location]
    host.filter(f"tcp {match} {BLOCKED} drop", hook=hook)

    def traced(end):
        return live_command([end], "--node", end.name, "-o", "none", "-w", directory / f"{end.name}.parquet")

    with traced(worker) as first, traced(master) as second, ThreadPoolExecutor(FAILURES) as pool:
        assert worker.request(SERVER, OPEN) == "ok"
        outcomes = pool.map(lambda _: worker.request(SERVER, BLOCKED, timeout_s=_DEADLINE_S), range(FAILURES))
        assert set(outcomes) == {"timeout"}
        assert worker.request(SERVER, OPEN) == "ok"
    assert (first.returncode, second.returncode) == (0, 0), first.err + second.err


if __name__ == "__main__":
    for each in Location:
        with Lab() as fresh:
            recorded(each).mkdir(exist_ok=True)
            trace_both_ends(fresh, each, recorded(each))
