"""What the rules ask of each row, worked out a column at a time."""

from enum import IntEnum
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.model import Role
from dialtrace.flows.masks import one_of
from dialtrace.flows.ports import KONNECTIVITY_AGENT
from dialtrace.flows.schema import EndReason, Handshake

# A connect that is still waiting has failed once its SYNs have gone unanswered for this long:
# several in a row were lost, which one unlucky packet does not explain.
UNANSWERED_AFTER_US = 2_900_000
# A healthy server answers a ClientHello in milliseconds; Go's clients wait 10 s.
SILENT_AFTER_US = 2_900_000
# A client that gives up has waited long enough after a second, which is a kubelet probe's timeout.
GAVE_UP_AFTER_US = 900_000
# A duplicate konnectivity tunnel is closed after one round trip past the TLS handshake.
BRIEF_US = 3_000_000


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


def all_of(*conditions: pa.Array) -> pa.Array:
    return reduce(pc.and_, (condition.fill_null(False) for condition in conditions))


def any_of(*conditions: pa.Array) -> pa.Array:
    return reduce(pc.or_, (condition.fill_null(False) for condition in conditions))


def _first_that_holds(cases: list[tuple[pa.Array, IntEnum]], otherwise: IntEnum) -> pa.Array:
    conditions = pc.make_struct(*(condition for condition, _ in cases))
    codes = [code for _, code in cases] + [otherwise]
    return pc.case_when(conditions, *(pa.scalar(int(code), pa.int8()) for code in codes))


def outcomes(rows: dict[str, pa.Array]) -> pa.Array:
    handshake, retries = rows["handshake"], rows["syn_retries"]
    connected = one_of(handshake, Handshake.CONNECTED)
    # Seen from the server, a lost SYN-ACK is a SYN that keeps coming back.
    answer_lost = all_of(
        connected,
        pc.invert(rows["handshake_acked"]),
        pc.greater(retries, 0),
        pc.invert(rows["one_way"].fill_null(False)),
    )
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
    return _first_that_holds(
        [
            (any_of(waited, one_of(handshake, Handshake.TIMEOUT)), Outcome.UNANSWERED),
            (answer_lost, Outcome.UNDECIDED),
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


def replies(rows: dict[str, pa.Array], outcome: pa.Array) -> pa.Array:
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
    return _first_that_holds(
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


def lasting(rows: dict[str, pa.Array]) -> pa.Array:
    lived_us = pc.subtract(rows["end_time"], rows["start_time"])
    return any_of(pc.is_null(lived_us), pc.greater(lived_us, BRIEF_US))


def konnectivity(rows: dict[str, pa.Array]) -> pa.Array:
    """Whether a row is on its way from an agent to a server's agent port, on either side of a router."""
    by_role = one_of(rows["server_role"], Role.KONNECTIVITY_SERVER)
    front_end = one_of(rows["server_port"], 8090)
    found = any_of(
        all_of(by_role, pc.invert(front_end)),
        one_of(rows["server_port"], *KONNECTIVITY_AGENT),
        one_of(rows["backend_port"], *KONNECTIVITY_AGENT),
    )
    # A short snap length cuts the name off the front leg, but not the random that it shares.
    randoms = rows["tls_random"].filter(found).drop_null()
    return any_of(found, pc.is_in(rows["tls_random"], randoms)) if len(randoms) else found


def relays(rows: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """Pair the two legs of each connection that a proxy here passed through, by their client random.

    The second leg gets `front_ip`, the address that the real client dialled; the first gets `relayed_to`.
    """
    random, count = rows["tls_random"], len(rows["tls_random"])
    known = random.drop_null()
    if len(pc.unique(known)) == len(known):
        return dict.fromkeys(("front_ip", "relayed_to"), pa.nulls(count, pa.string()))
    found, servers = {}, rows["server_ip"].cast(pa.string())
    for name, direction in (("front_ip", "ascending"), ("relayed_to", "descending")):
        order = pc.array_sort_indices(rows["start_time"], direction)
        other = order.take(pc.index_in(random, random.take(order), skip_nulls=True))
        address = servers.take(other)
        differs = any_of(
            pc.not_equal(address, servers),
            pc.not_equal(rows["server_port"].take(other), rows["server_port"]),
        )
        found[name] = pc.if_else(differs, address, None)
    return found
