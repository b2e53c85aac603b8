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
