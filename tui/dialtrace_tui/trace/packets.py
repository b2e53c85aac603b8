"""Reads a connection's packets back from the capture files, without holding up the screen."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from dialtrace.capture.dissect import summary
from dialtrace.capture.packets import Packet, packets_of
from dialtrace.errors import DialtraceError
from dialtrace.report.ends import Row
from dialtrace.rules.diagnosis import RowRef

Captures = Mapping[str | None, Sequence[str]]

PACKETS_SHOWN = 200  # from each node
_REMEMBERED = 32


@dataclass(frozen=True)
class SeenPacket:
    node: str | None
    packet: Packet
    summary: str


def rows_in_captures(row: Row, captures: Captures) -> tuple[RowRef, ...]:
    """Each node's own row for this connection, where that node's capture can be read again."""
    found = []
    for seen in row["sightings"] or [row]:
        # A capture given without NODE= takes its node's name from the cluster context.
        node = seen["node"] if seen["node"] in captures else None
        if node in captures and seen["id"] is not None:
            found.append(RowRef(node, seen["id"]))
    return tuple(found)


class PacketReader:
    """Reads for one connection at a time, the latest asked for: each read is a pass over the files."""

    def __init__(self, captures: Captures, on_read: Callable[[], None]) -> None:
        self.captures = captures
        self._on_read = on_read
        self._lock = threading.Lock()
        self._read: dict[tuple[RowRef, ...], list[SeenPacket] | str] = {}
        self.busy = False

    def get(self, rows: tuple[RowRef, ...]) -> list[SeenPacket] | str | None:
        """The packets; or why they cannot be read; or None until `on_read` has been called."""
        with self._lock:
            if rows not in self._read and not self.busy:
                self.busy = True
                threading.Thread(target=self._load, args=(rows,), daemon=True).start()
            return self._read.get(rows)

    def _load(self, rows: tuple[RowRef, ...]) -> None:
        result: list[SeenPacket] | str
        try:
            result = [
                SeenPacket(row.node, packet, summary(packet))
                for row in rows
                for packet in packets_of(self.captures[row.node], [row.id], PACKETS_SHOWN).get(row.id, [])
            ]
        except (DialtraceError, OSError) as error:
            result = str(error)
        with self._lock:
            if len(self._read) >= _REMEMBERED:
                del self._read[next(iter(self._read))]
            self._read[rows] = result
            self.busy = False
        self._on_read()
