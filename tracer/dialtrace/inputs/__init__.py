"""From the INPUT arguments of a command to traces, and from one trace to its ticks."""

from dialtrace.inputs.arguments import resolve
from dialtrace.inputs.traces import Inputs

__all__ = ["Inputs", "resolve"]
