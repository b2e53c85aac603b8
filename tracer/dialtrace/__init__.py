"""Who cannot reach whom in a Kubernetes control plane, and why.

The names in `__all__` are the Python API. Everything else in the package may change.
"""

import importlib
from typing import TYPE_CHECKING

from dialtrace.errors import DialtraceError

if TYPE_CHECKING:
    from dialtrace.api import diagnose, replay
    from dialtrace.rules.diagnosis import Diagnosis, Finding
else:
    # Loaded on first use, so that `dialtrace --help` does not wait for Arrow.
    def __getattr__(name: str) -> object:
        if name in ("diagnose", "replay"):
            return getattr(importlib.import_module("dialtrace.api"), name)
        if name in ("Diagnosis", "Finding"):
            return getattr(importlib.import_module("dialtrace.rules.diagnosis"), name)
        raise AttributeError(f"module 'dialtrace' has no attribute {name!r}")


__all__ = ["Diagnosis", "DialtraceError", "Finding", "diagnose", "replay"]
