"""Carry a recording's open connections over a restart of the recorder.

New probes find an old connection without its handshake and under a new id. Joining the two here,
once, keeps it one row for every reader.
"""

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.columns import TIME
from dialtrace.flows.schema import EndReason, Handshake, no_rows, with_columns

_ENDS = ("client_ip", "client_port", "server_ip", "server_port", "netns")
# What only the first sight of a connection shows, or shows best. The rest is as the new probes see it.
_FROM_BEFORE = (
    *("id", "start_time", "handshake", "connect_us", "syn_retries", "isn", "handshake_acked", "direction"),
    *("backend_ip", "backend_port", "snat_ip", "snat_port", "pid", "comm", "namespace", "pod", "client_role"),
    *("end_time", "end_reason"),
)
_HALF_CLOSED = pa.array([EndReason.CLIENT_FIN.value, EndReason.SERVER_FIN.value])
# Each run counts its ids from the start again, so they are moved up by where in the recording it began.
_IDS_A_SEGMENT = 1 << 32


class Restart:
    def __init__(self, was_open: pa.Table, stopped_us: int, first_sequence: int) -> None:
        self._before = was_open
        self._stopped_us = stopped_us
        self._first_id = (first_sequence - 1) * _IDS_A_SEGMENT

    def join(self, final: pa.Table, still_open: pa.Table) -> tuple[pa.Table, pa.Table]:
        """A segment's rows, with the earlier run's in their place among them."""
        if not self._first_id:
            return final, still_open
        rows = pa.concat_tables([final, still_open])
        rows = with_columns(rows, id=pc.add(rows["id"], self._first_id))
        ended = no_rows()
        if self._before.num_rows:
            before, places = self._before, self._places_before(rows)
            rows = _joined(rows, before.take(places))
            found = pc.is_in(pa.array(range(before.num_rows), pa.int32()), places.drop_null())
            ended = self._ended(before.filter(pc.invert(found)))
            self._before = before.take(places.slice(final.num_rows).drop_null())
        return pa.concat_tables([ended, rows.slice(0, final.num_rows)]), rows.slice(final.num_rows)

    def _places_before(self, rows: pa.Table) -> pa.Array:
        """For each row, which of the earlier run's it continues, if any."""
        before = self._before
        # After one side's FIN a socket can linger for good, as when the other never closes.
        alive = pc.or_(pc.is_null(before["end_time"]), pc.is_in(before["end_reason"], _HALF_CLOSED))
        established = _places(rows, _handshake_is(rows, Handshake.UNSEEN), before, alive)
        # A connect that the new probes found waiting has no ISN: they missed its first SYN.
        waiting = _places(rows, pc.is_null(rows["isn"]), before, _handshake_is(before, Handshake.PENDING))
        return pc.coalesce(established, waiting).combine_chunks()

    def _ended(self, gone: pa.Table) -> pa.Table:
        """Those that ended while nothing was recording were last known to be there when it stopped."""
        return with_columns(
            gone,
            end_reason=pc.if_else(pc.is_null(gone["end_time"]), EndReason.LOST.value, gone["end_reason"]),
            end_time=pc.fill_null(gone["end_time"], pa.scalar(self._stopped_us, TIME)),
        )


def _ends(rows: pa.Table) -> pa.ChunkedArray:
    parts = [pc.cast(rows[name], pa.string()) for name in _ENDS]
    return pc.binary_join_element_wise(*parts, " ", null_handling="replace")


def _handshake_is(rows: pa.Table, handshake: Handshake) -> pa.ChunkedArray:
    return pc.equal(rows["handshake"], handshake.value)


def _places(
    rows: pa.Table, wanted: pa.ChunkedArray, before: pa.Table, offered: pa.ChunkedArray
) -> pa.ChunkedArray:
    known = pc.if_else(offered, _ends(before), None).combine_chunks()
    return pc.index_in(pc.if_else(wanted, _ends(rows), None), known, skip_nulls=True)


def _joined(rows: pa.Table, before: pa.Table) -> pa.Table:
    # Only the new probes know what became of a connect that was waiting.
    waiting = _handshake_is(before, Handshake.PENDING)
    before = with_columns(
        before,
        handshake=pc.if_else(waiting, None, before["handshake"]),
        syn_retries=pc.max_element_wise(before["syn_retries"], rows["syn_retries"]),
        end_reason=pc.if_else(pc.is_null(before["end_time"]), None, before["end_reason"]),
    )
    return with_columns(rows, **{name: pc.coalesce(before[name], rows[name]) for name in _FROM_BEFORE})
