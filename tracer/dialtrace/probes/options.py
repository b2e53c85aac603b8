"""What to trace. Kept apart from the tracer so that the command line starts without it."""

from dataclasses import dataclass

from dialtrace.flows.ports import CONTROL_PLANE

LOADERS = ("auto", "libbpf", "bcc")


@dataclass(frozen=True)
class LiveOptions:
    netns: tuple[str, ...] = ()  # names or paths; none is every namespace
    ports: frozenset[int] | None = CONTROL_PLANE  # None is all ports
    duration_s: float | None = None
    loader: str = "auto"
    payload: bool = True  # read DNS messages and the first bytes of connections
    all_lookups: bool = False  # keep those of names that are not the control plane's
    system_calls: bool = False  # hook them all, for the exact errno of a connect that fails at once


@dataclass(frozen=True)
class ClusterTargets:
    """What the cluster context adds to a trace. It may grow while the trace runs."""

    ports: frozenset[int] = frozenset()
    api_names: frozenset[str] = frozenset()
