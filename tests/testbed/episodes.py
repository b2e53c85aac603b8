"""An episode is something that happens to the cluster: a piece of ordinary life, or a fault."""

import inspect
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO

from tests.lab import tools
from tests.testbed.node import LAPTOP, Node

_SYMPTOM_EVERY_S = 3


@dataclass(frozen=True)
class Episode:
    name: str
    story: str
    happening: Callable[[], AbstractContextManager[Sequence[str] | None]]  # gives the addresses to blame
    seen_from: tuple[Node, ...]
    lasts_s: float
    finds: str | None = None  # the finding's id
    symptom: str | None = None  # the arguments of a kubectl command that a user keeps trying
    flags: tuple[str, ...] = ()  # for diagnose
    in_ci: bool = False  # which has about ten minutes for all of them

    @contextmanager
    def provoked(self, log: IO) -> Iterator[None]:
        """Keep running the symptom's command, however long each try takes."""
        over = threading.Event()

        def keep_trying() -> None:
            with ExitStack() as tries:
                while self.symptom and not over.is_set():
                    command = ["timeout", "40", "kubectl", *self.symptom.split()]
                    tries.callback(tools.end, LAPTOP.spawn(*command, stdout=subprocess.DEVNULL, stderr=log))
                    over.wait(_SYMPTOM_EVERY_S)

        thread = threading.Thread(target=keep_trying)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()


def _named(function: Callable) -> tuple[str, str]:
    return function.__name__.replace("_", "-"), " ".join(inspect.getdoc(function).split())


FAULTS: dict[str, Episode] = {}
LIFE: dict[str, Episode] = {}


def fault(finds: str, seen_from: Node, *, lasts_s: float = 20, **settings):
    """For a generator that breaks the cluster, yields the addresses that may be blamed, and mends it."""

    def register(function):
        name, story = _named(function)
        FAULTS[name] = Episode(
            name, story, contextmanager(function), (seen_from,), lasts_s, finds, **settings
        )

    return register


def life(*seen_from: Node, **settings):
    """For a function that does something ordinary."""

    def register(function):
        @contextmanager
        def happening():
            function()
            yield

        name, story = _named(function)
        LIFE[name] = Episode(name, story, happening, seen_from, lasts_s=5, **settings)

    return register
