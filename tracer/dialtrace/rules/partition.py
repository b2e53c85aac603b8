"""Which host is cut off, given the pairs that cannot talk and those that can."""

from collections.abc import Collection

from dialtrace.rules.case import grouped
from dialtrace.rules.comparison import Links

HostPair = tuple[str, str]  # the host that dials, and the one that is dialled


def apart(pairs: Collection[HostPair]) -> list[list[HostPair]]:
    """The pairs, in groups that share no host."""
    links = Links(pairs)
    return list(grouped(pairs, lambda pair: links.group_of(pair[0])).values())


def cut_off(broken: Collection[HostPair], working: Collection[HostPair]) -> list[str]:
    """The one host that has lost every peer, if there is one; otherwise those that are dialled in vain."""
    dialled = list(dict.fromkeys(server for _, server in broken))
    hosts = {host for pair in broken for host in pair}
    if len(dialled) > 1:
        common = [host for host in sorted(hosts) if all(host in pair for pair in broken)]
        talking = {host for pair in working if not hosts.issuperset(pair) for host in pair}
        if len(alone := [host for host in common if host not in talking]) == 1:
            return alone
        if len(hosts) == 2:  # cut both ways, and nothing tells the two apart
            return dialled[:1]
        return [host for host in dialled if host not in common] or dialled
    return dialled
