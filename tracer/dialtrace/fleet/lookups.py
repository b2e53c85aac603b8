"""One row for each lookup, where both the client's node and the resolver's saw it."""

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.fleet.groups import Groups, components, numbered
from dialtrace.fleet.observers import Fleet
from dialtrace.fleet.pairs import neighbours
from dialtrace.flows.arrays import flat
from dialtrace.flows.combinations import combinations
from dialtrace.flows.masks import all_of, any_of

_ASKING_US = 30_000_000  # a stub resolver has given up by then, and the resolver may see only its last try


def group_lookups(lookups: pa.Table, fleet: Fleet, slack_us: int) -> Groups:
    """The source port is drawn for each question, so with the name and the moment it identifies one."""
    count = lookups.num_rows
    key = combinations(*(flat(lookups, name) for name in ("client_port", "name", "type")))
    at_client = fleet.owns(lookups, flat(lookups, "client_ip"))
    pairs = neighbours(lookups, pa.arange(0, count), key, key).apart()
    apart_us = pc.abs(pairs.gap_us("start_time"))
    # After SNAT the client has its node's address, which is no trace's own but that node's.
    left_owns, right_owns = pairs.both(at_client)
    translated = all_of(pc.xor(left_owns, right_owns), pc.less_equal(apart_us, slack_us))
    same_client = all_of(pairs.same("client_ip"), pc.less_equal(apart_us, _ASKING_US + slack_us))
    label = components(count, pairs.where(any_of(same_client, translated)))
    ranks = pa.table(
        {
            "label": label,
            "elsewhere": pc.invert(at_client),
            "answered": flat(lookups, "rcode").is_valid(),  # an answer can be lost on the way
            "hurried": pc.negate(flat(lookups, "latency_us")),
        }
    )
    order = pc.sort_indices(ranks, [(name, "ascending") for name in ranks.column_names]).cast(pa.int64())
    at_client = at_client.take(order)
    return Groups(
        order, *numbered(label.take(order)), at_client, pc.invert(at_client), pa.repeat(True, count)
    )
