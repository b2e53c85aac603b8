"""Collects what the text says besides its rows, and makes a Transcript of it."""

import re
from dataclasses import replace
from ipaddress import ip_address, ip_interface, ip_network

from dialtrace.cluster.inventory import Inventory
from dialtrace.cluster.item import Fact
from dialtrace.cluster.model import Cluster, Endpoint, Node, Pod, Subnet
from dialtrace.cluster.vips import distinct, nic_vips
from dialtrace.logs.transcript import AddressListing, Remark, Transcript, overlaid

MOST_REMARKS = 2000
LONGEST_EXCERPT = 60  # in log lines; nobody has picked more than that by hand
MOST_ROWS = 300_000  # of tables: the largest supported cluster has 150,000 pods
_OVERLAY_DEVICE = re.compile(
    r"ovn-k8s-mp0|flannel\.\d|flannel-v6|cni0|tunl0|vxlan(?:-v6)?\.calico|cilium_host|weave|antrea-gw0"
    r"|kube-bridge|"
    r"vEthernet \((?:VIPEndpoint|Calico_ep|cbr0_ep|\w*HybridOverlay)"
)
Block = tuple[str, int]  # a file, and which excerpt of it


class Gathered:
    def __init__(self) -> None:
        self.objects = Inventory()
        self._ends: dict[Block, int] = {}
        self._assumed: set[Block] = set()  # those whose end has no year or zone
        self._sizes: dict[Block, int] = {}
        self.dumped: set[Block] = set()  # the logs that `cluster-info dump` brackets
        self._nodes: dict[str, Node] = {}
        self._rows: dict[object, Fact] = {}
        self._cited: dict[str, tuple[str, int]] = {}
        self._listings: list[AddressListing] = []
        self._remarks: dict[tuple[object, ...], Remark] = {}

    def reached(self, block: Block, time_us: int | None, *, assumed: bool) -> None:
        """A log has a line of this time."""
        if time_us is None or (block not in self._ends and len(self._ends) >= MOST_ROWS):
            return
        self._sizes[block] = self._sizes.get(block, 0) + 1
        if time_us > self._ends.get(block, 0):
            self._ends[block] = time_us
            (self._assumed.add if assumed else self._assumed.discard)(block)

    def share_end(self, origins: set[str]) -> None:
        """A dump's pods are all read at one time, so one that logs nothing more was quiet until then."""
        for assumed in (True, False):
            alike = [
                one
                for one in self._ends
                if (one[0] in origins or one in self.dumped) and (one in self._assumed) == assumed
            ]
            self._ends.update(dict.fromkeys(alike, max((self._ends[one] for one in alike), default=0)))

    def add_remark(self, remark: Remark) -> None:
        if len(self._remarks) < MOST_REMARKS:
            self._remarks.setdefault((remark.topic, remark.value, remark.host), remark)

    def add_listing(self, listing: AddressListing) -> None:
        if len(self._listings) < MOST_REMARKS:
            self._listings.append(listing)

    def add_row(self, fact: Fact, origin: str, line: int) -> None:
        """A later row for a thing replaces an earlier one, as a table after a fix does."""
        if len(self._rows) + len(self._nodes) >= MOST_ROWS:
            return
        if isinstance(fact, Node):
            self._nodes[fact.name] = _updated(self._nodes.get(fact.name), fact)
            self._cited.update(dict.fromkeys((fact.name, *fact.internal_ips), (origin, line)))
        elif isinstance(fact, Pod):
            self._rows[fact.namespace, fact.name] = fact
        else:
            self._rows[fact] = fact
            if isinstance(fact, Endpoint):
                self._cited.setdefault(fact.address, (origin, line))

    def transcript(self, objects: Cluster) -> Transcript:
        named = [node for node in self._nodes.values() if node.name]
        listings = tuple(_placed(listing, [*objects.nodes, *named]) for listing in self._listings)
        nodes = [self._with_subnets(node, listings) for node in named]
        hosts = {address for node in nodes for address in node.internal_ips}
        tables = Inventory()
        tables.add_facts(nodes)
        tables.add_facts(
            _on_host(fact, hosts) if isinstance(fact, Pod) else fact for fact in self._rows.values()
        )
        cluster = overlaid(objects, tables.cluster(lambda _: None))
        held = [vip for listing in listings for vip in nic_vips(listing.addresses)]
        cluster = replace(cluster, vips=distinct([*cluster.vips, *held]))
        ends: dict[str, dict[int, int]] = {}
        for (origin, block), end_us in self._ends.items():
            ends.setdefault(origin, {})[block] = end_us
        long = {
            origin: frozenset(
                block
                for block in blocks
                if self._sizes[origin, block] > LONGEST_EXCERPT or (origin, block) in self.dumped
            )
            for origin, blocks in ends.items()
        }
        return Transcript(cluster, listings, tuple(self._remarks.values()), ends, self._cited, long)

    def _with_subnets(self, node: Node, listings: tuple[AddressListing, ...]) -> Node:
        """Add those that hold its InternalIP: from a scrap with no name, or from an overlay's own device."""
        loose = self._nodes[""].pod_subnets if "" in self._nodes else ()
        found = [
            subnet
            for subnet in loose
            if any(ip_address(address) in ip_network(subnet.cidr) for address in node.internal_ips)
        ]
        found += (
            Subnet(
                str(ip_interface((held.address, held.prefix_length)).network),
                f"the subnet on {held.interface}",
            )
            for listing in listings
            for held in listing.addresses
            if held.address in node.internal_ips
            and held.prefix_length <= ip_address(held.address).max_prefixlen
            and _OVERLAY_DEVICE.match(held.interface)
        )
        return replace(node, pod_subnets=(*node.pod_subnets, *found))


def _updated(old: Node | None, new: Node) -> Node:
    if old is None:
        return new
    return replace(
        new,
        internal_ips=new.internal_ips or old.internal_ips,
        external_ips=new.external_ips or old.external_ips,
        pod_subnets=tuple(dict.fromkeys(old.pod_subnets + new.pod_subnets)),
        control_plane=new.control_plane or old.control_plane,
        ready=old.ready if new.ready is None else new.ready,
    )


def _on_host(pod: Pod, hosts: set[str]) -> Pod:
    """A table does not say which pods share their node's network."""
    return replace(pod, host_network=bool(pod.roles or pod.service_proxy) or not hosts.isdisjoint(pod.ips))


def _placed(listing: AddressListing, nodes: list[Node]) -> AddressListing:
    """A prompt has the host's short name, where its Node may have the full one."""
    short = (listing.host or "").lower()
    matching = [node.name for node in nodes if short in (node.name, node.name.partition(".")[0])]
    return replace(listing, host=matching[0]) if len(set(matching)) == 1 else listing
