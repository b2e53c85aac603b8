"""Carry a recording's open connections over a restart of the recorder.

New probes find an old connection without its handshake and under a new id. Joining the two here,
once, keeps it one row for every reader.
"""

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.schema import TIME, EndReason, Handshake, no_rows, with_columns

_ENDS = ("client_ip", "client_port", "server_ip", "server_port", "netns")
# What only the first sight of a connection shows, or shows best. The rest is as the new probes see it.
_FROM_BEFORE = (
    *("id", "start_time", "handshake", "connect_us", "syn_retries", "isn", "handshake_acked", "direction"),
    *("backend_ip", "backend_port", "snat_ip", "snat_port", "pid", "comm", "namespace", "pod", "client_role"),
)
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
        older = pc.if_else(pc.equal(rows["handshake"], Handshake.UNSEEN.value), _ends(rows), None)
        was_open = pc.if_else(pc.is_null(self._before["end_time"]), _ends(self._before), None)
        return pc.index_in(older, was_open.combine_chunks(), skip_nulls=True).combine_chunks()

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


def _joined(rows: pa.Table, before: pa.Table) -> pa.Table:
    # A connect that was waiting then and is established now had its handshake unseen.
    waiting = pc.equal(before["handshake"], Handshake.PENDING.value)
    before = with_columns(before, handshake=pc.if_else(waiting, None, before["handshake"]))
    return with_columns(rows, **{name: pc.coalesce(before[name], rows[name]) for name in _FROM_BEFORE})
