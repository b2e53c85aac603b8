"""Generate what `dialtrace record` would have written on every node of a cluster, with one fault.

Three masters and their workers. Kubelets and pods dial the API servers, directly and through the
Service; the API servers and Prometheus dial the kubelets; kubelets probe their own pods; pods dial
the outside. Every node holds watches that stay open. One SYN in 2,000 is lost. A tenth of the clocks
are minutes wrong and drift. Towards the end, SYNs for one kubelet die on the way to it.
"""

import base64
import random
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.columns import TIME
from dialtrace.flows.lookups import no_lookups
from dialtrace.flows.ports import CONTROL_PLANE
from dialtrace.flows.schema import SCHEMA, conform
from dialtrace.flows.tick import Capability, Source, TraceInfo
from dialtrace.store.footer import SegmentMark
from dialtrace.store.segment import SegmentContent, encode_segment, publish

START_US = 1_790_035_200_000_000
SECOND_US = 1_000_000
MASTERS = 3
SERVICE = "172.30.0.1"
WATCHES_EACH = 12
PODS_EACH = 4
CAPABILITIES = frozenset(
    {Capability.ERRNO, Capability.DROPS, Capability.STALLS, Capability.INBOUND, Capability.NAT}
)

KUBELET_TO_API, POD_TO_SERVICE, API_TO_KUBELET, SCRAPE, PROBE, OUTSIDE = range(6)
MIX = [KUBELET_TO_API] * 4 + [POD_TO_SERVICE] * 4 + [API_TO_KUBELET] * 2 + [SCRAPE] * 2 + [PROBE] * 5
MIX += [OUTSIDE] * 3
ROWS_A_CONNECT = 1 + sum(kind < PROBE for kind in MIX) / len(MIX)


@dataclass(frozen=True)
class Day:
    nodes: int = 100
    rows: int = 20_000_000
    span_s: int = 86_400
    rotate_s: int = 60
    fault_s: int = 1800  # the last

    @property
    def names(self):
        return [f"master-{n}" if n < MASTERS else f"worker-{n - MASTERS}" for n in range(self.nodes)]

    @property
    def addresses(self):
        return [f"10.0.{n // 200}.{n % 200 + 10}" for n in range(self.nodes)]

    @property
    def victim(self):
        return (self.nodes + MASTERS) // 2

    def ahead_us(self, node):
        """Most are kept by NTP. The victim's is not."""
        chance = random.Random(node)
        wrong = node % 10 == 7 or node == self.victim
        return chance.randrange(-420 * SECOND_US, 420 * SECOND_US) if wrong else chance.randrange(-900, 900)

    def drift(self, node):
        return 10e-6 if abs(self.ahead_us(node)) > SECOND_US else 0.0


class _Dice:
    def __init__(self, seed, count):
        self._random, self.count = random.Random(seed), count

    def below(self, limit):
        uniform = pc.random(self.count, initializer=self._random.getrandbits(32))
        return pc.floor(pc.multiply(uniform, float(limit))).cast(pa.int64())

    def among(self, choices):
        return pa.array(choices).take(self.below(len(choices)))

    def hashes(self):
        """As long and as random as Community IDs."""
        text = pa.py_buffer(base64.b64encode(self._random.randbytes(21 * self.count)))
        digests = pa.FixedSizeBinaryArray.from_buffers(pa.binary(28), self.count, [None, text])
        return pc.binary_join_element_wise(
            "1:", pc.utf8_slice_codeunits(digests.cast(pa.string()), 0, 27), "=", ""
        )


def _only(mask, values):
    return pc.if_else(mask, values, None)


def _connects(day, seed, count, first_us, span_us, *, watches=False):
    """Both ends' rows on the true clock, with the column `host`."""
    dice = _Dice(seed, count)
    kind = dice.among([KUBELET_TO_API, POD_TO_SERVICE] if watches else MIX)
    worker, master = pc.add(dice.below(day.nodes - MASTERS), MASTERS), dice.below(MASTERS)
    scraper = pc.if_else(pc.equal(worker, MASTERS), MASTERS + 1, MASTERS)
    client = pc.choose(kind, worker, worker, master, scraper, worker, worker)
    server = pc.choose(kind, master, master, worker, worker, worker, worker)
    pod_number = pc.add(pc.multiply(client, PODS_EACH), dice.below(PODS_EACH))
    pod_number = pc.if_else(pc.equal(kind, SCRAPE), pc.multiply(client, PODS_EACH), pod_number)
    every_pod = [(node, n) for node in range(day.nodes) for n in range(PODS_EACH)]
    pod_ip = pa.array([f"10.{128 + node // 256}.{node % 256}.{n + 2}" for node, n in every_pod]).take(
        pod_number
    )
    pod = pa.array([f"operator-{n}-7d9c5b6f4-{node:05x}" for node, n in every_pod]).take(pod_number)
    client_address, server_address = (pa.array(day.addresses).take(end) for end in (client, server))
    outside = dice.among([f"203.0.113.{n}" for n in range(1, 6)])

    def is_(*kinds):
        return pc.is_in(kind, pa.array(kinds))

    def by_kind(*values):
        return pa.array(values).take(kind)

    from_pod, port = is_(POD_TO_SERVICE, SCRAPE, OUTSIDE), pc.add(dice.below(28_232), 32_768)
    start = pc.add(dice.below(span_us), first_us)
    faulty = pc.greater(start, START_US + (day.span_s - day.fault_s) * SECOND_US)
    died = pc.and_(pc.and_(faulty, pc.equal(server, day.victim)), is_(API_TO_KUBELET, SCRAPE))
    retried = pc.and_not(pc.equal(dice.below(2000), 0), is_(PROBE))
    late_us = pc.if_else(retried, SECOND_US, 0)
    trip_us = pc.if_else(is_(PROBE), 30, pc.add(dice.below(500), 200))
    life_us = pc.multiply(pc.add(dice.below(1000), 5), dice.among([1000] * 8 + [30_000, 300_000]))
    if watches:
        life_us = pa.repeat(10 * day.span_s * SECOND_US, count)
    end = pc.add(start, pc.if_else(died, 10 * SECOND_US, pc.add(late_us, life_us)))
    alive = pc.invert(died)
    sent = {
        "host": client,
        "client_ip": pc.if_else(from_pod, pod_ip, client_address),
        "client_port": port,
        "server_ip": pc.choose(
            kind, server_address, SERVICE, server_address, server_address, pod_ip, outside
        ),
        "server_port": by_kind(6443, 443, 10250, 10250, 443, 443),
        "backend_ip": _only(is_(POD_TO_SERVICE), server_address),
        "backend_port": by_kind(None, 6443, None, None, None, None),
        "snat_ip": _only(from_pod, client_address),
        "snat_port": _only(from_pod, pc.add(dice.below(64_000), 1024)),  # kube-proxy's --random-fully
        "start_time": start,
        "end_time": end,
        "last_activity": end,
        "handshake": pc.if_else(died, "timeout", "connected"),
        "end_reason": pc.if_else(died, "client_gave_up", dice.among(["client_fin"] * 9 + ["server_fin"])),
        "connect_us": _only(alive, pc.add(late_us, trip_us)),
        "syn_retries": pc.if_else(died, 6, retried.cast(pa.int64())),
        "retransmits": pa.repeat(0, count),
        "client_bytes": _only(alive, pc.add(dice.below(4000), 500)),
        "server_bytes": _only(alive, pc.add(dice.below(60_000), 2500)),
        "handshake_acked": _only(alive, True),
        "mss": _only(alive, 1448),
        "pid": pc.add(pc.if_else(from_pod, pod_number, client), by_kind(900, 9000, 2000, 9000, 900, 9000)),
        "comm": by_kind("kubelet", "operator", "kube-apiserver", "prometheus", "kubelet", "operator"),
        "namespace": _only(from_pod, "operators"),
        "pod": _only(from_pod, pod),
        "client_role": by_kind("kubelet", None, "kas", None, "kubelet", None),
        "server_role": by_kind("kas", "service", "kubelet", "kubelet", None, None),
        "client_node": pa.array(day.names).take(client),
        "server_node": _only(pc.invert(is_(OUTSIDE)), pa.array(day.names).take(server)),
        "netns": pc.add(pc.if_else(from_pod, pod_number, 0), 4_026_531_840),
        "community_id": dice.hashes(),
        "isn": dice.below(1 << 32),
        "direction": pc.if_else(is_(PROBE), "local", "outbound"),
    }
    delay_us = pc.divide(trip_us, 2)
    taken = {
        n: v for n, v in sent.items() if not n.startswith(("backend", "snat", "pid", "comm", "pod", "name"))
    }
    taken |= {
        "host": server,
        "client_ip": client_address,
        "client_port": pc.coalesce(sent["snat_port"], port),
        "server_ip": server_address,
        "server_port": pc.coalesce(sent["backend_port"], sent["server_port"]),
        "start_time": pc.add(pc.add(start, late_us), pc.subtract(delay_us, dice.below(40))),
        "end_time": pc.add(end, delay_us),
        "last_activity": pc.add(end, delay_us),
        "connect_us": pc.add(dice.below(30), 10),
        "syn_retries": pa.repeat(0, count),
        "server_pid": pc.add(server, by_kind(2000, 2000, 900, 900, 0, 0)),
        "server_comm": by_kind("kube-apiserver", "kube-apiserver", "kubelet", "kubelet", None, None),
        "server_role": by_kind("kas", "kas", "kubelet", "kubelet", None, None),
        "client_role": pa.nulls(count, pa.string()),
        "netns": pa.repeat(4_026_531_840, count),
        "community_id": pc.if_else(from_pod, dice.hashes(), sent["community_id"]),
        "direction": pa.repeat("inbound", count),
    }
    arrived = pa.table(taken).filter(pc.and_(alive, pc.less(kind, PROBE)))
    return pa.concat_tables([pa.table(sent), arrived], promote_options="default")


def _replaced(rows, **columns):
    for name, values in columns.items():
        rows = rows.set_column(rows.schema.get_field_index(name), name, values)
    return rows


def _older(rows):
    """As the recorder finds connections that were there before it."""
    unknown = {n: pa.nulls(rows.num_rows, pa.int64()) for n in ("isn", "connect_us", "syn_retries")}
    first_sight = pa.repeat(START_US, rows.num_rows)
    return _replaced(rows, handshake=pa.repeat("unseen", rows.num_rows), start_time=first_sight, **unknown)


def _still_open(rows, now_us):
    count = rows.num_rows
    waiting = pc.equal(rows["handshake"], "timeout")
    return _replaced(
        rows,
        handshake=pc.if_else(waiting, "pending", rows["handshake"]),
        end_time=pa.nulls(count, pa.int64()),
        end_reason=pa.repeat("open", count),
        last_activity=pa.repeat(now_us, count),
    )


def _by_node(day, rows):
    """Each node's rows in order of ending, as flow tables on its own clock."""
    rows = rows.sort_by([("host", "ascending"), ("last_activity", "ascending")])
    ahead_us = pa.array([day.ahead_us(node) for node in range(day.nodes)]).take(rows["host"])
    drift = pa.array([day.drift(node) for node in range(day.nodes)]).take(rows["host"])
    columns = {"node": pa.array(day.names).take(rows["host"])}
    for name in rows.column_names[1:]:
        values, kind = rows[name], SCHEMA.field(name).type
        if kind == TIME:
            drifted_us = pc.floor(pc.multiply(pc.subtract(values, START_US), drift)).cast(pa.int64())
            values = pc.add(pc.add(values, ahead_us), drifted_us)
        columns[name] = values.cast(kind)
    flows, first = conform(pa.table(columns)), 0
    counts = {each["values"]: each["counts"] for each in pc.value_counts(rows["host"]).to_pylist()}
    for node in range(day.nodes):
        yield flows.slice(first, counts.get(node, 0))
        first += counts.get(node, 0)


def _own_time_us(day, node, true_us):
    return true_us + day.ahead_us(node) + int((true_us - START_US) * day.drift(node))


def _files(day):
    """Each file's first and last segment, as compaction leaves them just before it next runs."""
    count, hour = -(-day.span_s // day.rotate_s), max(1, 3600 // day.rotate_s)
    loose = max(count - max(1, 600 // day.rotate_s), 0)
    compacted = [(first, min(first + hour, loose) - 1) for first in range(0, loose, hour)]
    return compacted + [(number, number) for number in range(loose, count)]


def generate(day: Day, directory: Path) -> None:
    """Write one recording for each node, in a folder named after it. Hours are written already compacted."""
    for name in day.names:
        (directory / name).mkdir(parents=True)
    held = _older(_connects(day, -1, WATCHES_EACH * day.nodes, START_US, 1, watches=True))
    held, next_id = held.append_column("id", pa.arange(0, held.num_rows)), held.num_rows
    end_us = START_US + day.span_s * SECOND_US
    for first, sequence in _files(day):
        first_us = START_US + first * day.rotate_s * SECOND_US
        last_us = min(START_US + (sequence + 1) * day.rotate_s * SECOND_US, end_us)
        count = round(day.rows / ROWS_A_CONNECT * (last_us - first_us) / (end_us - START_US))
        new = _connects(day, sequence, count, first_us, last_us - first_us).sort_by("start_time")
        new = new.append_column("id", pa.arange(next_id, next_id + new.num_rows))
        next_id += new.num_rows
        rows = pa.concat_tables([held, new], promote_options="default")
        ended = pc.less(rows["end_time"], last_us)
        held = rows.filter(pc.invert(ended))
        begun = held.filter(pc.less(held["start_time"], last_us))
        finals, opens = _by_node(day, rows.filter(ended)), _by_node(day, _still_open(begun, last_us))
        for node, (final, still_open) in enumerate(zip(finals, opens, strict=True)):
            info = TraceInfo(
                Source.LIVE,
                day.names[node],
                start_us=_own_time_us(day, node, first_us),
                clock_us=_own_time_us(day, node, last_us),
                ports=CONTROL_PLANE,
                capabilities=CAPABILITIES,
                addresses=(day.addresses[node],),
                seen=3 * final.num_rows,
            )
            edges = [final.num_rows * n // (sequence + 1 - first) for n in range(sequence + 2 - first)]
            counts = tuple((end - start, 0) for start, end in pairwise(edges)) if first < sequence else ()
            mark = SegmentMark(f"{node:08x}", sequence, still_open.num_rows, counts)
            content = SegmentContent(final, still_open, no_lookups(), info, mark)
            publish(encode_segment(directory / day.names[node], content))
