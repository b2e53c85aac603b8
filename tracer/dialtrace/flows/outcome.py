"""The one definition of a failed connect, for the rules, the join, the metrics and every output."""

from collections.abc import Mapping
from enum import IntEnum

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.masks import all_of, any_of, first_that_holds, one_of
from dialtrace.flows.schema import EndReason, Handshake

# A connect that is still waiting has failed once its SYNs have gone unanswered for this long:
# several in a row were lost, which one unlucky packet does not explain.
UNANSWERED_AFTER_US = 2_900_000

OUTCOME_COLUMNS = (
    *("handshake", "syn_retries", "handshake_acked", "one_way", "end_reason"),
    *("start_time", "last_activity", "icmp_error", "errno"),
)
OPENING_COLUMNS = (
    "tls",
    "end_reason",
    "server_bytes",
    "unanswered_bytes",
    "unanswered_us",
    "survived_idle_us",
)
# HTTP/2's window updates and ping replies (35 and 39 bytes under TLS) and a close alert expect no answer.
LEAST_REQUEST_BYTES = 49
# A handshake, or a balancer's look at its list of backends, is over within this.
OPENING_US = 1_000_000
# A TLS server's first flight holds a certificate, and is longer than this; an error page is not.
_MOST_ERROR_PAGE_BYTES = 700
_MOST_HANDSHAKE_BYTES = 8000
_CLOSED_BY_SERVER = (EndReason.SERVER_FIN, EndReason.SERVER_RESET)


class Outcome(IntEnum):
    """How the connect went, for the client."""

    CONNECTED = 0
    OLDER = 1  # than the trace
    UNDECIDED = 2  # only just begun, or its end was lost
    ABANDONED = 3
    # The rest are failures.
    REFUSED = 4
    REJECTED = 5  # by a firewall that says so
    UNANSWERED = 6
    UNREACHABLE = 7
    LOCAL_ERROR = 8


def outcomes(rows: Mapping[str, pa.Array]) -> pa.Array:
    """The `Outcome` of each row, from OUTCOME_COLUMNS with their times as integers."""
    handshake, retries = rows["handshake"], rows["syn_retries"]
    connected = one_of(handshake, Handshake.CONNECTED)
    # Seen from the server, a lost SYN-ACK is a SYN that keeps coming back.
    unacknowledged = all_of(
        connected, pc.invert(rows["handshake_acked"]), pc.invert(rows["one_way"].fill_null(False))
    )
    answer_lost = all_of(unacknowledged, pc.greater(retries, 0))
    answer_on_its_way = all_of(unacknowledged, one_of(rows["end_reason"], EndReason.OPEN))
    waited = all_of(
        any_of(answer_lost, one_of(handshake, Handshake.PENDING)),
        pc.is_valid(rows["end_reason"]),
        pc.invert(one_of(rows["end_reason"], EndReason.LOST)),
        pc.greater(retries, 1),
        pc.greater(pc.subtract(rows["last_activity"], rows["start_time"]), UNANSWERED_AFTER_US),
    )
    # No TCP stack sends "port unreachable"; it is what iptables' REJECT sends unless told otherwise.
    rejected = any_of(
        one_of(rows["icmp_error"], "prohibited", "port_unreachable"), one_of(rows["errno"], "EPERM", "EACCES")
    )
    failed_at_once = one_of(handshake, Handshake.UNREACHABLE, Handshake.LOCAL_ERROR, Handshake.REFUSED)
    return first_that_holds(
        [
            (any_of(waited, one_of(handshake, Handshake.TIMEOUT)), Outcome.UNANSWERED),
            (any_of(answer_lost, answer_on_its_way), Outcome.UNDECIDED),
            (connected, Outcome.CONNECTED),
            (one_of(handshake, Handshake.UNSEEN), Outcome.OLDER),
            (one_of(handshake, Handshake.ABANDONED), Outcome.ABANDONED),
            (all_of(rejected, failed_at_once), Outcome.REJECTED),
            (one_of(handshake, Handshake.REFUSED), Outcome.REFUSED),
            (one_of(handshake, Handshake.UNREACHABLE), Outcome.UNREACHABLE),
            (
                all_of(failed_at_once, one_of(rows["errno"], "EINVAL")),
                Outcome.UNREACHABLE,
            ),  # a blackhole route
            (failed_at_once, Outcome.LOCAL_ERROR),
        ],
        Outcome.UNDECIDED,
    )


def outcomes_of(table: pa.Table) -> pa.Array:
    """`outcomes` for a table that has OUTCOME_COLUMNS."""
    columns = {name: table[name].combine_chunks() for name in OUTCOME_COLUMNS}
    times = {name: one.cast(pa.int64()) for name, one in columns.items() if pa.types.is_timestamp(one.type)}
    return outcomes(columns | times)


def answer_was_not_tls(rows: Mapping[str, pa.Array]) -> pa.Array:
    """From OPENING_COLUMNS: a ClientHello drew something short that was no ServerHello, and that was all."""
    return all_of(
        one_of(rows["tls"], "client_hello"),
        pc.greater(rows["server_bytes"], 0),
        pc.less(rows["server_bytes"], _MOST_ERROR_PAGE_BYTES),
        pc.equal(rows["unanswered_bytes"].fill_null(0), 0),
        one_of(rows["end_reason"], *_CLOSED_BY_SERVER, EndReason.CLIENT_FIN, EndReason.CLIENT_RESET),
    )


def request_was_dropped(rows: Mapping[str, pa.Array]) -> pa.Array:
    """From OPENING_COLUMNS: TLS worked, and the server closed at once on a request, with no pause before."""
    return all_of(
        one_of(rows["tls"], "established"),
        one_of(rows["end_reason"], *_CLOSED_BY_SERVER),
        pc.greater_equal(rows["unanswered_bytes"], 2 * LEAST_REQUEST_BYTES),  # more than any goodbye
        *(pc.less(rows[name].fill_null(0), OPENING_US) for name in ("unanswered_us", "survived_idle_us")),
        pc.less(rows["server_bytes"], _MOST_HANDSHAKE_BYTES),
    )


def failed(table: pa.Table) -> pa.Array:
    """Which connects were refused, rejected, unreachable or unanswered, or failed on the client's host."""
    return pc.greater_equal(outcomes_of(table), int(Outcome.REFUSED))
