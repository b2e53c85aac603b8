"""A trace is what one observer wrote: a node's captures, a Parquet file, a recording or some text."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from dialtrace.cluster.model import Cluster
    from dialtrace.store.segment import Segment


class TraceKind(Enum):
    CAPTURE = auto()
    PARQUET = auto()
    RECORDING = auto()
    TEXT = auto()


@dataclass(frozen=True)
class Trace:
    kind: TraceKind
    node: str | None
    locations: tuple[str, ...] = ()
    segments: tuple[Segment, ...] = ()
    # A pipe or an unpacked file is read through a descriptor of this process, under the user's name for it.
    aliases: tuple[tuple[str, str], ...] = ()
    descriptors: tuple[IO[bytes], ...] = ()  # open for as long as the trace is held
    # Set where it was only found in a directory, so that damage to it need not stop the others.
    optional: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        aliases = dict(self.aliases)
        return tuple(aliases.get(location, location) for location in self.locations)


@dataclass(frozen=True)
class Inputs:
    traces: tuple[Trace, ...] = ()
    files: tuple[Path, ...] = ()  # the local ones, never to be overwritten
    captures: Mapping[str | None, tuple[str, ...]] = field(default_factory=dict)  # those that can be reread
    contexts: tuple[Cluster, ...] = ()  # those that came in bundles
