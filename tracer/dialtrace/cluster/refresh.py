"""Keep the context fresh under a trace that runs for days."""

import random
import threading
from collections.abc import Callable
from pathlib import Path

from dialtrace.cluster.load import load_cluster
from dialtrace.cluster.model import Cluster
from dialtrace.cluster.options import ContextOptions
from dialtrace.errors import DialtraceError

SHORTEST_PERIOD_S = 300.0
RETRY_S = 60.0
# Every node's recorder lists everything, so the period grows to keep the API servers' total load to this.
_OBJECTS_PER_S = 2_000


class ContextRefresher:
    """A context manager that reloads on a thread. `current` stays the same object until something changes.

    A reload that fails changes nothing: the names matter most while the API server is down.
    """

    def __init__(
        self, options: ContextOptions, first: Cluster, *, netns: str | None, warn: Callable[[str], None]
    ) -> None:
        self.current = first
        self._options, self._netns, self._warn = options, netns, warn
        self._failing = bool(first.incomplete)
        self._stopped = threading.Event()

    def __enter__(self) -> "ContextRefresher":
        files = filter(None, (*self._options.cluster, self._options.addresses, self._options.kubeconfig))
        if all(_can_be_read_again(name) for name in files):
            threading.Thread(target=self._run, name="context", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()

    def _run(self) -> None:
        # The jitter keeps a DaemonSet's recorders from listing in step.
        while not self._stopped.wait(self._period_s() * random.uniform(0.8, 1.2)):
            self.refresh()

    def _period_s(self) -> float:
        load = len(self.current.nodes) * sum(self.current.kinds.values())
        soon = self._failing or not self.current.kinds
        return max(RETRY_S if soon else SHORTEST_PERIOD_S, load / _OBJECTS_PER_S)

    def refresh(self) -> None:
        warnings: list[str] = []
        try:
            fresh = load_cluster(self._options, on_node=True, netns=self._netns, warn=warnings.append)
            lost = self.current.kinds.keys() - fresh.kinds.keys()
            problem = next(iter(fresh.incomplete or (warnings if lost else ())), None)
        except DialtraceError as error:
            problem = str(error)
        if problem is None:
            if fresh != self.current:
                self.current = fresh
        elif not self._failing:
            self._warn(f"keeping the cluster context that was read earlier: {problem.partition('. ')[0]}")
        self._failing = problem is not None


def _can_be_read_again(name: str) -> bool:
    """Not stdin, or a pipe such as the shell's `<(...)`."""
    path = Path(name).expanduser()
    return name != "-" and (path.is_file() or path.is_dir())
