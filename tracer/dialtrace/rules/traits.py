"""What the rules ask of each row beyond its outcome, worked out a column at a time."""

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.model import Role
from dialtrace.flows.masks import all_of, any_of, one_of
from dialtrace.flows.ports import KONNECTIVITY_AGENT

# A duplicate konnectivity tunnel is closed after one round trip past the TLS handshake.
BRIEF_US = 3_000_000


def lasting(rows: dict[str, pa.Array]) -> pa.Array:
    lived_us = pc.subtract(rows["end_time"], rows["start_time"])
    return any_of(pc.is_null(lived_us), pc.greater(lived_us, BRIEF_US))


def konnectivity(rows: dict[str, pa.Array]) -> pa.Array:
    """Whether a row is on its way from an agent to a server's agent port, on either side of a router."""
    by_role = one_of(rows["server_role"], Role.KONNECTIVITY_SERVER)
    front_end = one_of(rows["server_port"], 8090)
    found = any_of(
        all_of(by_role, pc.invert(front_end)),
        all_of(
            any_of(*(one_of(rows[port], *KONNECTIVITY_AGENT) for port in ("server_port", "backend_port"))),
            pc.invert(one_of(rows["protocol"], "http")),
        ),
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
