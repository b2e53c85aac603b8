"""What a network plugin and kube-proxy do on each node: pod subnets, routes or VXLAN, and Services."""

import ipaddress
from dataclasses import dataclass

from tests.lab import Host
from tests.lab.daemons import endpoint
from tests.lab.firewall import Rule
from tests.scenarios.stage import Stage

VXLAN_PORT = 8472
_TUNNEL, _TUNNEL_MTU = "flannel.1", 1400


@dataclass(frozen=True)
class Service:
    name: str
    address: str
    port: int
    rules: list[Rule]

    def point_at(self, backend: str, target_port: int) -> None:
        for rule in self.rules:
            rule.replace(translation(self.address, self.port, backend, target_port))


def translation(address: str, port: int, backend: str, target_port: int) -> str:
    return f"{matching(address, port)} dnat {_ip(address)} to {endpoint(backend, target_port)}"


def matching(address: str, port: int) -> str:
    return f"{_ip(address)} daddr {address} tcp dport {port}"


def _ip(address: str) -> str:
    return "ip6" if ":" in address else "ip"


class PodNetwork:
    def __init__(self, stage: Stage, nodes: list[Host], *, vxlan: bool = False) -> None:
        self._stage, self._nodes = stage, nodes
        self.service_range = "fd02::/112" if stage.ipv6 else "172.30.0.0/16"
        pattern = "fd00:244:0:{}::/64" if stage.ipv6 else "10.244.{}.0/24"
        self.subnets = {node: ipaddress.ip_network(pattern.format(n + 1)) for n, node in enumerate(nodes)}
        for node in nodes:
            stage.manifests.pod_subnet(node.name, str(self.subnets[node]))
            peers = [peer for peer in nodes if peer is not node]
            if vxlan:
                self._tunnel(node, peers)
            else:
                node.ip(*(f"route add {self.subnets[peer]} via {peer.address}" for peer in peers))

    def _tunnel(self, node: Host, peers: list[Host]) -> None:
        """As flannel does it: nothing is learnt, and each peer's subnet, MAC and address are written down."""

        def mac(host: Host) -> str:
            return f"02:00:00:00:00:{self._nodes.index(host) + 1:02x}"

        node.ip(
            f"link add {_TUNNEL} address {mac(node)} mtu {_TUNNEL_MTU} up type vxlan id 1 "
            f"local {node.address} dev {node.nic} dstport {VXLAN_PORT} nolearning",
            f"address add {self.subnets[node][0]} dev {_TUNNEL}",
            *(f"neighbour add {self.subnets[peer][0]} lladdr {mac(peer)} dev {_TUNNEL}" for peer in peers),
            *(f"route add {self.subnets[p]} via {self.subnets[p][0]} dev {_TUNNEL} onlink" for p in peers),
        )
        entries = (f"fdb add {mac(peer)} dev {_TUNNEL} dst {peer.address}\n" for peer in peers)
        node.run("bridge", "-batch", "-", input="".join(entries))

    def pod(self, node: Host, qualified_name: str, number: int, port: int | None = None, **manifest) -> Host:
        """A ready pod, which serves TLS on the port."""
        subnet, stage = self.subnets[node], self._stage
        manifest |= {"ports": [{"containerPort": port}]} if port else {}
        pod = stage.pod(node, qualified_name, f"{subnet[number]}/{subnet.prefixlen}", **manifest)
        pod.ip(f"link set eth0 mtu {_TUNNEL_MTU}")
        stage.manifests.pod_status(qualified_name, host_ip=node.address)
        if port:
            stage.listen(pod, port)
        return pod

    def cluster_ip(self, number: int) -> str:
        return str(ipaddress.ip_network(self.service_range)[number])

    def service(self, name: str, number: int, backend: str, target_port: int, port: int = 443) -> Service:
        """Declared, and translated on every node, for its pods and for itself."""
        address = self.cluster_ip(number)
        self._stage.manifests.service(name, address, port, target_port)
        self._stage.manifests.endpoints(name, [backend], target_port)
        rule = translation(address, port, backend, target_port)
        rules = [node.nat(rule, hook=hook) for node in self._nodes for hook in ("prerouting", "output")]
        return Service(name, address, port, rules)
