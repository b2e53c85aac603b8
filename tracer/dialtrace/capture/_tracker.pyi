from collections.abc import Iterable
from typing import Literal, TypedDict, final

from dialtrace.flows.batches import NativeRows

class Totals(TypedDict):
    frames: int
    start_us: int  # -1 before the first packet, as is the next
    clock_us: int
    offset_us: int  # added to the file's times, to undo the steps of its clock
    until_us: int
    dropped: int
    evicted_waiting: int
    evicted_open: int
    evicted_lookups: int
    forgotten_contests: int
    cut_short: int
    malformed: int
    too_deep: int
    encrypted: int
    unknown_link: int
    unknown_link_type: int
    lone_fragments: int
    stragglers: int

@final
class Tracker:
    """Turns the bytes of captures into rows, or with `watch` into the packets of the rows with those ids.

    `seed` keys a hash table and changes no result.
    """

    def __new__(
        cls,
        seed: int,
        *,
        ports: Iterable[int] | None = None,
        watch: Iterable[int] | None = None,
        until_us: int | None = None,
        max_waiting: int = ...,
        max_open: int = ...,
        max_closed: int = ...,
    ) -> Tracker: ...
    def feed(self, chunk: bytes | memoryview, enough_rows: int = ..., /) -> int:
        """Read on in the current file, until about `enough_rows` are final.

        Returns how many bytes it used, or 0 once the file is found damaged.
        """

    def end_file(self) -> tuple[int, str | None, bool]:
        """Return the offset after the last sound record, the damage there, and whether a record was begun."""

    def settle(self) -> None:
        """Take in the frames that are held until later ones bear out their times."""

    def jumps(self) -> tuple[tuple[int, int, int, Literal["misdated", "step", "unexplained"]], ...]:
        """The first few jumps of the clock: frame, corrected time, size and kind."""

    def finish(self) -> None:
        """Count every connection as closed, in order of first frame."""

    def flush(self, frame: int, limit: int, /) -> bool:
        """Make final up to `limit` of the connections that had closed by `frame`. True if more remain."""

    def final_count(self) -> int: ...
    def take_final(self) -> NativeRows: ...
    def take_lookups(self) -> NativeRows: ...
    def vrrp_addresses(self) -> tuple[str, ...]: ...
    def snapshot(self) -> NativeRows:
        """Every row that is not final yet."""

    def take_watched(self) -> list[tuple[int, int, int, int, bytes, int, bool]]:
        """A row's id, then the fields of a `packets.Packet`, for each packet since the last call."""

    def totals(self) -> Totals: ...
