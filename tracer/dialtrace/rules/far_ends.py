"""Whose fault a bad path is, going by the paths beside it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from dialtrace.rules.case import Case, grouped, is_loopback
from dialtrace.rules.partition import HostPair
from dialtrace.rules.rollups import Rollup


def by_hosts(case: Case, rollups: Iterable[Rollup]) -> dict[HostPair, list[Rollup]]:
    """Leaves out what never crossed a network."""
    pairs = grouped(rollups, lambda s: (s.client_ip, s.backend_ip or s.server_ip))
    return {
        (client, server): own
        for (client, server), own in pairs.items()
        if client != server
        and not is_loopback(server)
        and own[0].direction != "local"
        and not {client, server} <= case.own_addresses(own[0])
    }


def far_ends(
    case: Case, bad: Mapping[HostPair, Sequence[Rollup]], good: Collection[HostPair]
) -> dict[HostPair, str]:
    """For each bad path, the end with no good path, or with more bad ones, or away from the observer."""
    cleared = {end for pair in good for end in pair}
    shared = Counter(end for pair in bad for end in pair)

    def far_end(pair: HostPair, sample: Rollup) -> str:
        client, server = pair
        if (client in cleared) != (server in cleared):
            return server if client in cleared else client
        if shared[client] != shared[server]:
            return max(pair, key=shared.__getitem__)
        own = case.own_addresses(sample)
        if (client in own) != (server in own):
            return server if client in own else client
        return client if sample.direction == "inbound" else server

    return {pair: far_end(pair, own[0]) for pair, own in bad.items()}


def near_end(pair: HostPair, far: str) -> str:
    return pair[0] if far == pair[1] else pair[1]
