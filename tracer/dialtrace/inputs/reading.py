"""Read resolved inputs as one trace."""

import threading
from collections.abc import Generator

from dialtrace.cluster.model import Cluster
from dialtrace.errors import DialtraceError
from dialtrace.fleet.traces import Inputs, Selection, read_alone
from dialtrace.flows.tick import Tick


def read(
    inputs: Inputs,
    cluster: Cluster,
    *,
    ports: frozenset[int] | None = None,
    since_us: int | None = None,
    until_us: int | None = None,
    snapshots: bool = False,
    stop: threading.Event | None = None,
) -> Generator[Tick, None, None]:
    """Yield named rows. One trace streams; several are read to their end and then joined."""
    if not inputs.traces:
        raise DialtraceError("no input was given. Name a capture, a Parquet file or a recording.")
    selection = Selection(ports, since_us, until_us)
    if len(inputs.traces) == 1:
        return read_alone(inputs.traces[0], cluster, selection, snapshots=snapshots, stop=stop)
    from dialtrace.fleet.merge import read_merged  # keeps the join out of a single replay's start-up

    return read_merged(inputs.traces, cluster, selection, stop)
