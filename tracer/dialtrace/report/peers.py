"""Each path's round trip and share of resent segments, beside those of the other servers on its port."""

from bisect import bisect_left
from collections import defaultdict
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.masks import all_of
from dialtrace.flows.summary import regroup

_LEAST_SEGMENTS, _LEAST_RESENT = 20, 5  # with fewer, one unlucky resend is a large share
# A figure stands out when it is this bad, and so many times its peers'. Only a rule calls it a fault.
_SLOW_US, _LOSSY, _TIMES_THE_PEERS = 100_000, 0.02, 3


def with_peers(paths: pa.Table, among: pa.Table) -> pa.Table:
    """Adds `latency_us` and `loss`, the peers' `peer_latency_us` and `peer_loss`, and `slow` and `lossy`."""
    own, everyones = _measures(paths), _measures(among)
    for name, flag, least in (("latency_us", "slow", _SLOW_US), ("loss", "lossy", _LOSSY)):
        peers = _of_the_peers(paths, among.select(["server_port", "server_ip"]), everyones[name])
        above = pc.greater_equal(own[name], pc.multiply(peers.fill_null(0), _TIMES_THE_PEERS))
        paths = paths.append_column(name, own[name]).append_column(f"peer_{name}", peers)
        enough = pc.greater_equal(paths["resent"], _LEAST_RESENT if name == "loss" else 0)
        paths = paths.append_column(flag, all_of(pc.greater_equal(own[name], least), above, enough))
    return paths


def _measures(paths: pa.Table) -> dict[str, Any]:
    segments = pc.if_else(pc.less(paths["segments"], _LEAST_SEGMENTS), None, paths["segments"])
    return {
        "latency_us": pc.coalesce(paths["rtt_us"], paths["p50_us"]).cast(pa.float64(), safe=False),
        "loss": pc.divide(paths["resent"].cast(pa.float64(), safe=False), pc.add(segments, paths["resent"])),
    }


def _of_the_peers(paths: pa.Table, servers: pa.Table, values: Any) -> pa.Array:
    """For each path, the median of the other servers on its port. A server's figure is its best path's."""
    measured = servers.append_column("value", values).drop_null()
    best = regroup(measured, ["server_port", "server_ip"], {"value": "min"}).sort_by("value").to_pydict()
    of_server = dict(
        zip(zip(best["server_port"], best["server_ip"], strict=True), best["value"], strict=True)
    )
    on_port: dict[int, list[float]] = defaultdict(list)
    for (port, _), value in of_server.items():
        on_port[port].append(value)

    def median(port: int, address: str) -> float | None:
        ordered, own = on_port[port], of_server.get((port, address))
        others = len(ordered) - (own is not None)
        middle = (others - 1) // 2
        skips_own = own is not None and bisect_left(ordered, own) <= middle
        return ordered[middle + skips_own] if others else None

    ports, addresses = paths["server_port"].to_pylist(), paths["server_ip"].to_pylist()
    return pa.array(list(map(median, ports, addresses)), pa.float64())


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"
