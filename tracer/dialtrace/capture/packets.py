"""Read captures again for the packets of a few rows."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dialtrace.capture.playback import Playback, new_tracker


@dataclass(frozen=True)
class Packet:
    frame: int
    time_us: int
    link_type: int
    data: bytes
    wire_length: int
    from_client: bool


def packets_of(paths: Sequence[str], ids: Collection[int], limit_each: int) -> dict[int, list[Packet]]:
    """Each row's segments on every leg, the ICMP errors about them, and a few claims that contest its server.

    Over the limit the middle is left out, since a connection's trouble is at its start or its end.
    """
    tracker = new_tracker(watch=ids)
    last_count = limit_each // 2
    found: dict[int, tuple[list[Packet], deque[Packet]]] = {}
    for _ in Playback(paths, tracker).steps() if ids else ():
        for row_id, frame, time_us, link_type, data, wire_length, from_client in tracker.take_watched():
            if row_id not in found:
                found[row_id] = ([], deque(maxlen=last_count))
            first, last = found[row_id]
            part = first if len(first) < limit_each - last_count else last
            part.append(Packet(frame, time_us, link_type, data, wire_length, from_client))
    return {row_id: [*first, *last] for row_id, (first, last) in found.items()}
