"""Rows as they stood at an earlier time, so that --until shows nothing that happened later.

A row keeps when its main events happened, so most of this is exact. A total that may have grown since
is unknown, and a count of retries is the fewest that the time allows.
"""

from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.arrays import FOREVER_US, flat, micros, none_of, plain
from dialtrace.flows.lookups import LookupResult
from dialtrace.flows.masks import all_of, any_of, one_of
from dialtrace.flows.schema import COLUMNS, EndReason, Handshake, with_columns
from dialtrace.flows.tick import TraceInfo

UNDATED = "lossy connections whose resends may be from before or after --until"
REWIND_COLUMNS = (
    *("client_retransmits", "server_retransmits", "resend_runs", "client_segments", "server_segments"),
    *("start_time", "end_time", "last_activity", "handshake", "connect_us", "syn_retries"),
    *("client_data_time", "server_data_time", "first_byte_us", "unanswered_us", "tls_hello_time"),
    *("stall_time", "stall_us", "stall_retries", "stall_heard_time"),
)

_SYN_TIMEOUT_US = 1_000_000  # each doubles with every retry
_SEGMENT_TIMEOUT_US = 200_000
_LOSSY_RESENDS, _LOSSY_SHARE = 5, 0.03  # a healthy path resends 1% or less


def _family(leader: str) -> tuple[str, ...]:
    return (leader, *(name for name, each in COLUMNS.items() if each.join == leader))


_OF_THE_END = ("end_time", "errno", "icmp_error", "icmp_from", "idle_us", "tls_alert", "tls_alert_side")
_OF_THE_ANSWER = ("connect_us", "handshake_acked", "mss", "protocol", *_family("server_mac"))
_TOTALS = (
    *("packets", "last_frame", "retransmits", "client_retransmits", "server_retransmits"),
    *("client_segments", "server_segments", "survived_idle_us", "hole_side", "hole_bytes"),
)


class _Changes:
    def __init__(self, rows: pa.Table) -> None:
        self.rows = rows

    def put(self, mask: pa.Array, value: Any, *names: str) -> None:
        if not mask.true_count:
            return
        for name in set(names).intersection(self.rows.column_names):
            column = flat(self.rows, name)
            if value is None and column.null_count == len(column):
                continue
            old = plain(column)
            new = value.cast(old.type) if isinstance(value, pa.Array) else pa.scalar(value, old.type)
            self.rows = with_columns(self.rows, **{name: pc.if_else(mask, new, old).cast(column.type)})


def _retries_within(elapsed_us: pa.Array, first_timeout_us: int, retries: pa.Array) -> pa.Array:
    doublings = pc.log2(pc.add(pc.divide(pc.max_element_wise(elapsed_us, 0), float(first_timeout_us)), 1))
    return pc.min_element_wise(pc.floor(doublings).cast(retries.type), retries, skip_nulls=False)


def rows_as_of(rows: pa.Table, time_us: int, clock_us: int | None) -> pa.Table:
    """`rows` began by `time_us`, and have at least REWIND_COLUMNS."""

    def later(times_us: pa.Array) -> pa.Array:
        return all_of(pc.greater(times_us, time_us))

    start_us, end_us, active_us = (micros(rows, name) for name in ("start_time", "end_time", "last_activity"))
    ended_later, active_later = later(end_us), later(active_us)
    unanswered_us = flat(rows, "unanswered_us")
    if not any_of(ended_later, active_later, unanswered_us.is_valid()).true_count:
        return rows
    changes = _Changes(rows)
    changes.put(ended_later, None, *_OF_THE_END)
    changes.put(ended_later, EndReason.OPEN.value, "end_reason")
    changes.put(active_later, time_us, "last_activity")
    changes.put(active_later, None, *_TOTALS)

    handshake = flat(rows, "handshake")
    failed_later = all_of(ended_later, none_of(one_of(handshake, Handshake.CONNECTED, Handshake.UNSEEN)))
    waiting = any_of(
        failed_later,
        later(pc.add(start_us, flat(rows, "connect_us"))),
        all_of(active_later, one_of(handshake, Handshake.PENDING)),
    )
    retries = _retries_within(pc.subtract(time_us, start_us), _SYN_TIMEOUT_US, flat(rows, "syn_retries"))
    changes.put(waiting, Handshake.PENDING.value, "handshake")
    changes.put(waiting, retries, "syn_retries")
    changes.put(waiting, None, *_OF_THE_ANSWER)
    changes.put(all_of(waiting, none_of(pc.greater(retries, 0))), None, "location")

    hello_us = micros(rows, "tls_hello_time")
    changes.put(later(hello_us), None, "sni", *_family("tls"))
    changes.put(
        later(pc.add(pc.coalesce(hello_us, start_us), flat(rows, "first_byte_us"))), None, "first_byte_us"
    )
    for side in ("client", "server"):
        changes.put(later(micros(rows, f"{side}_data_time")), None, f"{side}_data_time", f"{side}_bytes")

    stalled_us = pc.subtract(time_us, micros(rows, "stall_time"))
    cut_short = all_of(pc.less(stalled_us, flat(rows, "stall_us")))
    changes.put(cut_short, stalled_us, "stall_us")
    resends = _retries_within(stalled_us, _SEGMENT_TIMEOUT_US, flat(rows, "stall_retries"))
    changes.put(cut_short, resends, "stall_retries")
    changes.put(later(micros(rows, "stall_heard_time")), time_us, "stall_heard_time")
    changes.put(all_of(cut_short, pc.less(stalled_us, _SEGMENT_TIMEOUT_US)), None, *_family("stall_side"))

    beyond_us = pc.subtract(pc.coalesce(end_us, FOREVER_US if clock_us is None else clock_us), time_us)
    waited_us = pc.subtract(unanswered_us, beyond_us)
    changes.put(all_of(pc.greater(beyond_us, 0)), waited_us, "unanswered_us")
    changes.put(
        all_of(pc.less_equal(waited_us, 0)), None, "unanswered_us", "unanswered_bytes", "unanswered_time"
    )
    return changes.rows


def undated(rows: pa.Table, time_us: int) -> int:
    """How many rows `rows_as_of` would strip of resends that could be a sign of loss by then."""
    if not rows.num_rows:
        return 0
    stalled = flat(rows, "stall_retries").fill_null(0)

    def lost_many(side: str) -> pa.Array:
        resends = pc.subtract(flat(rows, f"{side}_retransmits"), stalled)
        least = pc.multiply(flat(rows, f"{side}_segments"), _LOSSY_SHARE)
        return all_of(pc.greater_equal(resends, _LOSSY_RESENDS), pc.greater_equal(resends, least))

    lossy = all_of(
        pc.less_equal(micros(rows, "start_time"), time_us),
        pc.greater(micros(rows, "last_activity"), time_us),
        pc.greater_equal(flat(rows, "resend_runs"), _LOSSY_RESENDS),  # a busy host resends needlessly
        any_of(lost_many("client"), lost_many("server")),
    )
    return int(lossy.true_count)


def with_undated(info: TraceInfo, count: int) -> TraceInfo:
    return replace(info, lost={**info.lost, UNDATED: count}) if count else info


def lookups_as_of(lookups: pa.Table, time_us: int) -> pa.Table:
    waiting = all_of(pc.greater(micros(lookups, "end_time"), time_us))
    changes = _Changes(lookups)
    changes.put(waiting, LookupResult.PENDING.value, "result")
    changes.put(waiting, None, "end_time", "rcode", "answers", "latency_us", "retries", "last_frame")
    return changes.rows
