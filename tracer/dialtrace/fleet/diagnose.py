"""Diagnose any inputs, in bounded memory."""

from collections.abc import Callable
from contextlib import closing

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import named
from dialtrace.fleet.traces import Inputs, Selection, read_trace
from dialtrace.flows.tick import TraceInfo
from dialtrace.rules.diagnoser import Diagnoser
from dialtrace.rules.finding import Diagnosis


def diagnose_inputs(
    inputs: Inputs,
    cluster: Cluster,
    *,
    ports: frozenset[int] | None = None,
    since_us: int | None = None,
    until_us: int | None = None,
    scheduler: str | None = None,
    watch: Callable[[TraceInfo], None] | None = None,
) -> Diagnosis:
    diagnoser = Diagnoser(cluster)
    for trace in inputs.traces:
        with closing(named(read_trace(trace, Selection(ports, since_us, until_us)), cluster)) as ticks:
            for tick in ticks:
                diagnoser.add(tick)
                if watch:
                    watch(tick.info)
    return diagnoser.diagnosis()
