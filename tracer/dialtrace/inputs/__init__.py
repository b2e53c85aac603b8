"""From the INPUT arguments of a command to named flow rows."""

from dialtrace.fleet.traces import Inputs
from dialtrace.inputs.arguments import resolve
from dialtrace.inputs.reading import read

__all__ = ["Inputs", "read", "resolve"]
