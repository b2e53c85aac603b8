"""Which two rows, from different traces, are the same connect.

Three things survive the trip. NAT keeps the initial sequence number (ISN); TLS passthrough keeps the
client random; and a connection older than the traces has only its 4-tuple. The ISN has 32 bits, so a
large fleet is full of strangers who share one: it never joins two rows by itself.
"""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.arrays import (
    FOREVER_US,
    after_nat,
    ascending,
    equal,
    flat,
    micros,
    none_of,
    pick,
    positions,
    taken,
)
from dialtrace.flows.masks import all_of, any_of, one_of
from dialtrace.flows.schema import Handshake

# What matching handshakes and comparing their clocks takes.
KEY_COLUMNS = (
    *("client_ip", "client_port", "server_ip", "server_port", "backend_ip", "snat_ip", "snat_port"),
    *("start_time", "handshake", "connect_us", "syn_retries", "direction", "server_ttl"),
    *("isn", "tls_random", "tls_hello_time"),
)
COLUMNS = (*KEY_COLUMNS, "backend_port", "end_time", "last_activity")

# Linux sends a SYN for 127 s, and the other end may see only the last one.
SYN_SPAN_US = 130_000_000
# The most that two clocks are taken to differ where nothing has measured them.
MAX_SKEW_US = 30 * 60_000_000
# Rows with one key that are compared with each other. A path crosses fewer traced hosts than this.
_NEIGHBOURS = 8
# Below this an ISN was typed, not drawn, as in test equipment and hand-built captures.
_SMALLEST_RANDOM_ISN = 1 << 16
# With fewer rows, the odds that any two strangers share an ISN and a moment are under one in a thousand.
_FEW_ROWS = 3000


class Pairs:
    """Candidate pairs, as two arrays of row numbers."""

    def __init__(self, rows: pa.Table, left: pa.Array, right: pa.Array) -> None:
        self.rows, self.left, self.right = rows, left, right

    def __len__(self) -> int:
        return len(self.left)

    def both(self, column: str | pa.Array) -> tuple[pa.Array, pa.Array]:
        values = flat(self.rows, column) if isinstance(column, str) else column
        return taken(values, self.left), taken(values, self.right)

    def same(self, column: str | pa.Array) -> pa.Array:
        """Null where either is unknown."""
        return equal(*self.both(column))

    def gap_us(self, column: str) -> pa.Array:
        """How much later the right one is."""
        left, right = self.both(micros(self.rows, column))
        return pc.subtract(right, left)

    def where(self, mask: pa.Array) -> "Pairs":
        return Pairs(self.rows, self.left.filter(mask), self.right.filter(mask))

    def apart(self) -> "Pairs":
        return self.where(pc.invert(self.same("observer")))

    def oldest_first(self) -> "Pairs":
        swap = pc.less(self.gap_us("start_time"), 0).fill_null(False)
        return Pairs(
            self.rows, pc.if_else(swap, self.right, self.left), pc.if_else(swap, self.left, self.right)
        )

    def members(self) -> pa.Array:
        return pa.concat_arrays([self.left, self.right])


def together(rows: pa.Table, pairs: Sequence[Pairs]) -> Pairs:
    none = pa.array([], pa.int64())
    return Pairs(
        rows,
        pa.concat_arrays([none, *(each.left for each in pairs)]),
        pa.concat_arrays([none, *(each.right for each in pairs)]),
    )


def neighbours(rows: pa.Table, numbers: pa.Array, key: pa.Array, order: pa.Array) -> Pairs:
    """Pairs of `numbers` with equal `key`. `order` sorts as `key` does, and likelier partners closer."""
    ranks = ascending(order)
    if (
        len(key) > _NEIGHBOURS
        and pc.equal((ordered := order.take(ranks))[:-_NEIGHBOURS], ordered[_NEIGHBOURS:]).true_count
    ):
        keys = pa.table({"order": order, "start": micros(rows, "start_time").take(numbers)})
        ranks = pc.sort_indices(keys, [("order", "ascending"), ("start", "ascending")])
    numbers, key = numbers.take(ranks), key.take(ranks)
    found = []
    for lag in range(1, min(_NEIGHBOURS, len(key) - 1) + 1):
        alike = pc.equal(key[:-lag], key[lag:])
        if not alike.true_count:
            break
        found.append(Pairs(rows, numbers[:-lag].filter(alike), numbers[lag:].filter(alike)))
    return together(rows, found)


def sharing_isn(rows: pa.Table) -> tuple[Pairs, Pairs]:
    """Pairs with one ISN, at any time: those with the same client too, and those that NAT might explain."""
    numbers = positions(flat(rows, "isn").is_valid())
    isn = flat(rows, "isn").take(numbers)
    order = pc.add(pc.multiply(isn, 1 << 16), after_nat(rows, "client_port").take(numbers))
    pairs = neighbours(rows, numbers, isn, order).apart()
    sure = _same_client(pairs)
    rest = pairs.where(pc.invert(sure))
    left, right = rest.both("direction")
    strangers = any_of(
        pc.less(rest.both("isn")[0], _SMALLEST_RANDOM_ISN),
        pc.invert(rest.same("tls_random")),
        all_of(equal(left, right), one_of(left, "inbound", "outbound")),  # a SYN has one sender and one taker
        one_of(left, "local"),
        one_of(right, "local"),
    )
    return pairs.where(sure), rest.where(pc.invert(strangers))


def _same_client(pairs: Pairs) -> pa.Array:
    views = [(pairs.both("client_ip"), pairs.both("client_port"))]
    if pairs.rows["snat_ip"].null_count < pairs.rows.num_rows:
        views.append((pairs.both("snat_ip"), pairs.both("snat_port")))
    return any_of(
        *(
            all_of(equal(left_ip, right_ip), pc.equal(left_port, right_port))
            for (left_ip, _), (left_port, _) in views
            for (_, right_ip), (_, right_port) in views
        )
    )


def sharing_random(rows: pa.Table) -> Pairs:
    """Pairs with one client random, at any time. A proxy's own trace has both."""
    random = flat(rows, "tls_random")
    numbers = positions(all_of(pc.not_equal(random, 0)))
    if not len(numbers):
        return together(rows, [])
    pairs = neighbours(rows, numbers, random.take(numbers), random.take(numbers))
    # A replayed or hand-built ClientHello repeats its random, which then identifies nothing.
    counts = pc.value_counts(random.take(numbers))
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), _NEIGHBOURS))
    one_client_twice = all_of(pairs.same("observer"), pairs.same("client_ip"), pairs.same("server_ip"))
    repeated = pa.concat_arrays([repeated, pairs.both(random)[0].filter(one_client_twice)])
    return pairs.where(pc.invert(pc.is_in(pairs.both(random)[0], repeated)))


def same_tcp(rows: pa.Table, slack_us: int) -> Pairs:
    """Pairs that are one TCP connection. Times are on the common clock, good to `slack_us`."""
    sure, possible = sharing_isn(rows)
    sure = sure.oldest_first()
    sure = sure.where(all_of(_began_within(sure, SYN_SPAN_US + slack_us), _overlap(sure, slack_us)))
    return together(rows, [sure, _corroborated(possible, sure, slack_us), _same_tuple(rows, slack_us)])


def same_tls(rows: pa.Table, slack_us: int) -> Pairs:
    """Pairs that carry one TLS session, the older on the left."""
    pairs = sharing_random(rows).oldest_first()
    return pairs.where(all_of(_began_within(pairs, SYN_SPAN_US + slack_us), _overlap(pairs, slack_us)))


def _began_within(pairs: Pairs, limit_us: int) -> pa.Array:
    return pc.less_equal(pc.abs(pairs.gap_us("start_time")), limit_us)


def _overlap(pairs: Pairs, slack_us: int) -> pa.Array:
    """Whether the older, on the left, was not yet over. A SYN's last retry may outlive a row that failed."""
    rows = pairs.rows
    end_us, active_us = (micros(rows, name).take(pairs.left) for name in ("end_time", "last_activity"))
    began_us = micros(rows, "start_time").take(pairs.right)
    over = all_of(
        end_us.is_valid(),
        one_of(flat(rows, "handshake").take(pairs.left), Handshake.CONNECTED),
        pc.greater(began_us, pc.add(pc.max_element_wise(end_us, active_us), slack_us)),
    )
    return pc.invert(over)


def _corroborated(possible: Pairs, sure: Pairs, slack_us: int) -> Pairs:
    """Across a NAT that no trace saw, the ISN needs the moment and the habit of the path on its side."""
    pairs = possible.oldest_first()
    if not len(pairs):
        return pairs
    rows = pairs.rows
    starts = micros(rows, "start_time")
    dialling_us = pc.coalesce(flat(rows, "connect_us"), pc.subtract(micros(rows, "last_activity"), starts), 0)
    limit_us = pc.add(pc.min_element_wise(pairs.both(dialling_us)[0], SYN_SPAN_US), slack_us)
    matched = sure.members().filter(pc.is_in(sure.members(), pairs.members()))  # hashes the fewer
    spoken_for = all_of(pc.is_in(pairs.left, matched), pc.is_in(pairs.right, matched))
    in_time = pc.less_equal(pairs.gap_us("start_time"), limit_us)
    if rows.num_rows <= _FEW_ROWS:
        return pairs.where(all_of(in_time))
    pairs = pairs.where(all_of(in_time, pc.invert(spoken_for)))
    left, right = (
        pc.binary_join_element_wise(*(column.cast(pa.string()) for column in columns), " ")
        for columns in zip(*map(pairs.both, ("observer", "client_ip", "server_ip")), strict=True)
    )
    habit = pc.binary_join_element_wise(
        pc.min_element_wise(left, right), pc.max_element_wise(left, right), " "
    )
    counts = pc.value_counts(habit)
    usual = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    return pairs.where(any_of(pc.is_in(habit, usual), pairs.same("tls_random")))


def _same_tuple(rows: pa.Table, slack_us: int) -> Pairs:
    """Pairs of which at least one has no ISN."""
    lacking = all_of(flat(rows, "isn").is_null(), pc.greater(flat(rows, "client_port"), 0))
    if not lacking.true_count:
        return together(rows, [])
    dialled, translated = flat(rows, "client_port"), after_nat(rows, "client_port")
    ports = pa.concat_arrays([dialled.filter(lacking), translated.filter(lacking)])
    starts_us = micros(rows, "start_time")
    latest_us = (pc.max(starts_us.filter(lacking)).as_py() or 0) + SYN_SPAN_US + slack_us
    numbers = positions(any_of(lacking, pc.less_equal(starts_us, latest_us)))
    numbers = numbers.filter(any_of(*(pc.is_in(each.take(numbers), ports) for each in (dialled, translated))))
    ends = ("client_ip", "client_port", "server_ip", "server_port")
    near = pick(rows.select([*ends, "snat_ip", "snat_port", "backend_ip", "backend_port"]), numbers)
    before = pc.binary_join_element_wise(*(flat(near, name).cast(pa.string()) for name in ends), " ")
    after = pc.binary_join_element_wise(*(after_nat(near, name).cast(pa.string()) for name in ends), " ")
    changed = pc.not_equal(before, after)
    key = pc.dictionary_encode(pa.concat_arrays([before, after.filter(changed)])).indices
    pairs = neighbours(rows, pa.concat_arrays([numbers, numbers.filter(changed)]), key, key)
    pairs = pairs.where(any_of(*pairs.both(lacking))).apart().oldest_first()
    return pairs.where(_one_life(pairs, slack_us))


def _one_life(pairs: Pairs, slack_us: int) -> pa.Array:
    """Whether two rows with one 4-tuple are one connection, and not a port used again."""
    rows = pairs.rows
    left_unseen, right_unseen = pairs.both(one_of(flat(rows, "handshake"), Handshake.UNSEEN))
    last_us = pc.max_element_wise(micros(rows, "end_time"), micros(rows, "last_activity"))
    ended_us, _ = pairs.both(pc.if_else(flat(rows, "end_time").is_valid(), last_us, FOREVER_US))
    since_end_us = pc.subtract(pairs.both(micros(rows, "start_time"))[1], ended_us)
    # Traces that share only old connections have no handshake to set their clocks by.
    allowed_us = pc.if_else(all_of(left_unseen, right_unseen), MAX_SKEW_US, slack_us)
    began_too_late = all_of(
        pc.invert(right_unseen),
        pc.greater(pairs.gap_us("start_time"), pc.if_else(left_unseen, slack_us, SYN_SPAN_US + slack_us)),
    )
    return none_of(pc.greater(since_end_us, allowed_us), began_too_late)
