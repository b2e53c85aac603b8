"""What a connected client got for its requests, worked out a column at a time."""

from enum import IntEnum

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.columns import INT, Roll, column
from dialtrace.flows.masks import all_of, any_of, first_that_holds, one_of
from dialtrace.flows.outcome import Outcome
from dialtrace.flows.schema import EndReason

# A healthy server answers a ClientHello in milliseconds; Go's clients wait 10 s.
SILENT_AFTER_US = 2_900_000
# A client that gives up has waited long enough after a second, which is a kubelet probe's timeout.
GAVE_UP_AFTER_US = 900_000


class Reply(IntEnum):
    """What a connected client got for its first bytes."""

    UNKNOWN = 0
    SERVED = 1
    NOTHING_ASKED = 2
    AWAITED = 3  # still open
    NOT_AWAITED = 4  # the client left at once
    ALERT = 5
    CLOSED = 6
    SILENCE = 7


class ReplyTraits:
    """The fields that this gives a rollup."""

    reply: int = column(INT, "A `Reply`.", Roll.SAME)


def reply_traits(rows: dict[str, pa.Array], outcome: pa.Array) -> dict[str, pa.Array]:
    return {"reply": _replies(rows, outcome)}


def kept_apart(rollups: dict[str, pa.Array]) -> pa.Array:
    """The rows that a rule must see one by one."""
    return pc.equal(rollups["reply"], int(Reply.AWAITED))


def _replies(rows: dict[str, pa.Array], outcome: pa.Array) -> pa.Array:
    ended_by = rows["end_reason"]
    asked_us = pc.coalesce(rows["tls_hello_time"], rows["client_data_time"], rows["start_time"])
    unsure = any_of(
        pc.not_equal(outcome, int(Outcome.CONNECTED)),
        rows["one_way"],
        pc.is_null(rows["client_bytes"]),
        pc.is_null(rows["server_bytes"]),
    )
    # OpenSSL answers a bare close with an alert of its own, which is then no cause.
    alerted = all_of(pc.is_valid(rows["tls_alert"]), pc.greater(rows["server_bytes"], 0))
    return first_that_holds(
        [
            (unsure, Reply.UNKNOWN),
            (alerted, Reply.ALERT),
            (pc.greater(rows["server_bytes"], 0), Reply.SERVED),
            (pc.equal(rows["client_bytes"], 0), Reply.NOTHING_ASKED),
            (one_of(ended_by, EndReason.OPEN), Reply.AWAITED),
            (one_of(ended_by, EndReason.SERVER_FIN, EndReason.SERVER_RESET), Reply.CLOSED),
            (pc.greater(pc.subtract(rows["end_time"], asked_us), GAVE_UP_AFTER_US), Reply.SILENCE),
        ],
        Reply.NOT_AWAITED,
    )
