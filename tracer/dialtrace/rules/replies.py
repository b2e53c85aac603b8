"""What a connected client got for its requests, worked out a column at a time."""

from enum import IntEnum

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.columns import FLAG, INT, Roll, column
from dialtrace.flows.masks import all_of, any_of, first_that_holds, one_of
from dialtrace.flows.outcome import (
    LEAST_REQUEST_BYTES,
    OPENING_US,
    Outcome,
    answer_was_not_tls,
    request_was_dropped,
)
from dialtrace.flows.schema import EndReason

# A healthy server answers a ClientHello in milliseconds; Go's clients wait 10 s.
SILENT_AFTER_US = 2_900_000
# A client that gives up has waited long enough after a second, which is a kubelet probe's timeout.
GAVE_UP_AFTER_US = 900_000
# No balancer or firewall is set to forget a connection sooner.
LEAST_IDLE_US = 5_000_000
# Delayed ACKs take 40 ms, and at most 200. So a round trip is slow if it is typically above that, or if
# even the quickest ACK of the connection was late.
SLOW_US, SURELY_SLOW_US, QUICKEST_SLOW_US = 100_000, 210_000, 75_000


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
    NOT_TLS = 8
    DROPPED = 9  # after the TLS handshake


class ReplyTraits:
    """The fields that this gives a rollup."""

    reply: int = column(INT, "A `Reply`.", Roll.SAME)
    waiting: bool = column(FLAG, "At its end, an acknowledged request had long drawn no payload.", Roll.SAME)
    asked_us: int | None = column(INT, "When the earliest such request was sent.", Roll.MIN)
    last_asked_us: int | None = column(INT, "When the latest was.", Roll.MAX)
    answered_us: int | None = column(INT, "The server's latest payload that shows it at work.", Roll.MAX)
    idle_s: int | None = column(INT, "The silence after which it died, in seconds.", Roll.SAME)
    reset_by_write: bool = column(FLAG, "It died when the client's next write drew a reset.", Roll.SAME)
    died_us: int | None = column(INT, "The earliest such death.", Roll.MIN)
    youngest_us: int | None = column(INT, "The least age at such a death.", Roll.MIN)
    oldest_us: int | None = column(INT, "The greatest.", Roll.MAX)
    slow: bool = column(FLAG, "Its round trip was long.", Roll.SAME)
    timed: int = column(INT, "How many of the rows have a round trip.", Roll.SUM)
    rtt_sum_us: int = column(INT, "The sum of those.", Roll.SUM)
    resent: bool = column(FLAG, "It lost a segment.", Roll.SAME)
    first_resend_us: int | None = column(INT, "The earliest of their last resends.", Roll.MIN)


def reply_traits(rows: dict[str, pa.Array], outcome: pa.Array) -> dict[str, pa.Array]:
    established = all_of(
        pc.less_equal(outcome, int(Outcome.OLDER)), pc.invert(rows["one_way"].fill_null(False))
    )
    by_server = one_of(rows["end_reason"], EndReason.SERVER_FIN, EndReason.SERVER_RESET)
    requests = _requests(rows, established)
    working = all_of(established, pc.invert(requests["waiting"]))
    return (
        {"reply": _replies(rows, outcome, by_server)}
        | requests
        | _idle_deaths(rows, working, by_server)
        | _path_quality(rows)
    )


def kept_apart(rollups: dict[str, pa.Array]) -> pa.Array:
    """The rows that a rule must see one by one."""
    return pc.equal(rollups["reply"], int(Reply.AWAITED))


def _replies(rows: dict[str, pa.Array], outcome: pa.Array, by_server: pa.Array) -> pa.Array:
    at_once = pc.less(pc.subtract(rows["end_time"], rows["start_time"]), OPENING_US)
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
            (answer_was_not_tls(rows), Reply.NOT_TLS),
            (request_was_dropped(rows), Reply.DROPPED),
            (pc.greater(rows["server_bytes"], 0), Reply.SERVED),
            (all_of(by_server, at_once), Reply.CLOSED),  # perhaps before the client could ask
            (pc.equal(rows["client_bytes"], 0), Reply.NOTHING_ASKED),
            (one_of(ended_by, EndReason.OPEN), Reply.AWAITED),
            (by_server, Reply.CLOSED),
            (pc.greater(pc.subtract(rows["end_time"], asked_us), GAVE_UP_AFTER_US), Reply.SILENCE),
        ],
        Reply.NOT_AWAITED,
    )


def _requests(rows: dict[str, pa.Array], established: pa.Array) -> dict[str, pa.Array]:
    asking = all_of(established, pc.greater_equal(rows["unanswered_bytes"], LEAST_REQUEST_BYTES))
    waiting = all_of(asking, pc.greater(rows["unanswered_us"], GAVE_UP_AFTER_US))
    asked_us = pc.if_else(waiting, rows["unanswered_time"], None)
    answered_us = rows["server_data_time"]
    # A server that waits for its storage still shakes hands, and still says goodbye.
    courtesy = all_of(
        any_of(waiting, all_of(asking, pc.is_null(rows["end_time"]))),
        any_of(
            pc.less(pc.subtract(answered_us, rows["tls_hello_time"]), OPENING_US),
            pc.greater(answered_us, asked_us),
        ),
    )
    # Nor does a probe that asks nothing show it at work: OpenSSL answers a bare close with an alert.
    bare = all_of(pc.equal(rows["client_bytes"], 0), pc.less(rows["server_bytes"], LEAST_REQUEST_BYTES))
    only_finished = all_of(
        pc.equal(rows["client_segments"], 2), pc.greater(rows["client_data_time"], answered_us)
    )
    greeted = any_of(one_of(rows["tls"], "server_hello"), all_of(pc.is_valid(rows["tls"]), only_finished))
    probed = any_of(bare, all_of(greeted, pc.is_null(rows["tls_alert"])))
    return {
        "waiting": waiting,
        "asked_us": asked_us,
        "last_asked_us": asked_us,
        "answered_us": pc.if_else(any_of(courtesy, probed), None, answered_us),
    }


def _idle_deaths(rows: dict[str, pa.Array], working: pa.Array, by_server: pa.Array) -> dict[str, pa.Array]:
    stalled = pc.greater(rows["stall_retries"], 2)
    died = all_of(
        working,
        pc.greater_equal(rows["idle_us"], LEAST_IDLE_US),
        any_of(by_server, stalled),
        pc.is_valid(rows["server_data_time"]),
    )
    died_us = pc.if_else(
        died, pc.if_else(stalled.fill_null(False), rows["stall_time"], rows["end_time"]), None
    )
    age_us = pc.subtract(died_us, rows["start_time"])
    was_reset = one_of(rows["end_reason"], EndReason.SERVER_RESET)
    since_write_us = pc.subtract(rows["end_time"], rows["client_data_time"])
    return {
        "idle_s": pc.if_else(died, pc.divide(pc.add(rows["idle_us"], 500_000), 1_000_000), None),
        "reset_by_write": all_of(
            died, was_reset, pc.greater_equal(since_write_us, 0), pc.less(since_write_us, OPENING_US)
        ),
        "died_us": died_us,
        "youngest_us": age_us,
        "oldest_us": age_us,
    }


def _path_quality(rows: dict[str, pa.Array]) -> dict[str, pa.Array]:
    rtt_us = rows["rtt_us"]
    always = all_of(pc.greater(rtt_us, SLOW_US), pc.greater(rows["rtt_min_us"], QUICKEST_SLOW_US))
    return {
        "slow": any_of(always, pc.greater(rtt_us, SURELY_SLOW_US)),
        "timed": pc.is_valid(rtt_us).cast(pa.int64()),
        "rtt_sum_us": rtt_us.fill_null(0),
        "resent": all_of(pc.greater(rows["resend_runs"], 0)),
        "first_resend_us": rows["resend_time"],
    }
