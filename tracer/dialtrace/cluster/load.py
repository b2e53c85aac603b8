"""Build the cluster context from the flags. Each source's libraries load only when it is used."""

import gc
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dialtrace.cluster.ip import canonical, is_on_every_node
from dialtrace.cluster.model import Cluster, HostAddress, Vip
from dialtrace.cluster.options import ContextOptions
from dialtrace.errors import DialtraceError
from dialtrace.text import printable

if TYPE_CHECKING:
    from dialtrace.cluster.inventory import Inventory

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def load_cluster(
    options: ContextOptions, *, on_node: bool, netns: str | None = None, warn: Callable[[str], None]
) -> Cluster:
    """`on_node` says that the trace is of this machine, so its addresses and service account apply."""
    if not on_node and options == ContextOptions():
        return Cluster()
    from dialtrace.cluster.vips import with_found_vips

    given_vips = [_flag_vip(value) for value in options.vips]
    host = _host_addresses(options, on_node, netns, warn)
    cluster = _objects(options, on_node, warn)
    cluster = with_found_vips(
        replace(
            cluster, vips=(*cluster.vips, *given_vips), host_addresses=host, server_count=options.server_count
        )
    )
    return replace(cluster, node=options.node or _this_node(cluster))


def _flag_vip(value: str) -> Vip:
    address = canonical(value.strip().removesuffix("/32").removesuffix("/128"))
    if address is None:
        raise DialtraceError(f"--vip takes one IP address, such as 192.0.2.5, not '{printable(value)}'.")
    return Vip(address, None, "--vip")


def _host_addresses(
    options: ContextOptions, on_node: bool, netns: str | None, warn: Callable[[str], None]
) -> tuple[HostAddress, ...]:
    from dialtrace.cluster.host import netlink_addresses, read_host_addresses

    if options.addresses is not None:
        return read_host_addresses(Path(options.addresses), warn)
    if on_node:
        try:
            return netlink_addresses(netns)
        except OSError as error:
            warn(f"cannot list this host's addresses: {error.strerror or error}. Give --addresses instead.")
    return ()


def _objects(options: ContextOptions, on_node: bool, warn: Callable[[str], None]) -> Cluster:
    in_pod = on_node and "KUBERNETES_SERVICE_HOST" in os.environ and (SERVICE_ACCOUNT / "token").exists()
    if not options.cluster and options.kubeconfig is None and not in_pod:
        return Cluster()
    from dialtrace.cluster.inventory import Inventory
    from dialtrace.cluster.manifests import read_manifests

    inventory = Inventory()
    with _collector_paused():
        for location in options.cluster:
            read_manifests(Path(location), inventory, warn)
        if options.kubeconfig is not None or in_pod:
            _read_api_server(options.kubeconfig, inventory, warn)
        return inventory.cluster(warn)


def _read_api_server(path: str | None, inventory: "Inventory", warn: Callable[[str], None]) -> None:
    from dialtrace.cluster.apiserver import read_api_server
    from dialtrace.cluster.kubeconfig import from_kubeconfig, from_service_account
    from dialtrace.cluster.networking import api_locations

    server = (
        from_service_account(SERVICE_ACCOUNT) if path is None else from_kubeconfig(Path(path).expanduser())
    )
    if server is not None:
        if path is not None:
            inventory.add_facts(api_locations(server.url, "the kubeconfig's server"))
        read_api_server(server, inventory, warn)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Parsing makes millions of containers and no cycles; the collector would walk them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _this_node(cluster: Cluster) -> str | None:
    """The one Node that reports an address of this host. A VIP counts only if nothing else matches."""
    held = {entry.address for entry in cluster.host_addresses if not is_on_every_node(entry.address)}
    for addresses in (held - {vip.address for vip in cluster.vips}, held):
        claims = Counter(
            node.name
            for node in cluster.nodes
            for ip in node.internal_ips + node.external_ips
            if ip in addresses
        )
        if claims:
            best = [name for name, count in claims.items() if count == max(claims.values())]
            return best[0] if len(best) == 1 else None
    return None
