"""Where a scenario plays: a lab with Kubernetes stand-ins in it, a clock and a capture."""

import ipaddress
import random
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass

from tests.lab import Host, Lab
from tests.lab.daemons import dnsmasq
from tests.lab.tcpdump import Capture
from tests.lab.traffic import Server, fetch, hang_up
from tests.scenarios.manifests import Manifests

KAS, KUBELET, ETCD, ETCD_PEER = 6443, 10250, 2379, 2380
SLL, SLL2 = "LINUX_SLL", "LINUX_SLL2"
API_NAME = "api-int.lab.example"
ZONE = "local=/example/"  # makes dnsmasq answer NXDOMAIN for what it does not know


@dataclass(frozen=True)
class Setting:
    """All that differs between recordings and should never change a verdict."""

    subnet: str
    duration_s: float
    nic: str = "eth0"
    snap_bytes: int = 96  # 0 for whole packets
    cooked: str | None = None  # SLL or SLL2 captures on every interface; None on the NIC
    pcapng: bool = False


@dataclass(frozen=True)
class Network:
    name: str
    cidr: str

    def ip(self, number: int) -> str:
        return str(ipaddress.ip_network(self.cidr)[number])

    def interface(self, number: int) -> str:
        return f"{self.ip(number)}/{self.cidr.partition('/')[2]}"


class Stage:
    def __init__(self, lab: Lab, setting: Setting) -> None:
        self.lab, self.setting = lab, setting
        self.lan = Network("lan", setting.subnet)
        self.ipv6 = ":" in setting.subnet
        self.service_ip = "fd02::1" if self.ipv6 else "172.30.0.1"
        self.manifests = Manifests()
        self.listeners: dict[tuple[Host, int], Server] = {}
        self.captures: dict[Host, Capture] = {}
        self.ip_addr = ""
        self._errors: list[BaseException] = []
        self._over = threading.Event()
        self._random = random.Random(setting.subnet)
        self._start_s = time.monotonic()
        lab.cleanup.callback(self._over.set)

    # The cast

    def machine(self, name: str, number: int, network: Network | None = None) -> Host:
        """A host that is no Node. Its gateway is its network's first address."""
        network = network or self.lan
        return self.lab.host(
            name, network.interface(number), network=network.name, nic=self.setting.nic, gateway=network.ip(1)
        )

    def node(self, name: str, number: int, network: Network | None = None, **manifest) -> Host:
        host = self.machine(name, number, network)
        self.listen(host, KUBELET)
        self.manifests.node(name, [host.address], **manifest)
        return host

    def workers(self, count: int, first: int = 31, network: Network | None = None) -> list[Host]:
        return [self.node(f"worker-{index}", first + index, network) for index in range(count)]

    def masters(self, count: int = 3, first: int = 11, network: Network | None = None) -> list[Host]:
        masters = [
            self.node(f"master-{index}", first + index, network, role="control-plane")
            for index in range(count)
        ]
        for master in masters:
            for port in (KAS, ETCD, ETCD_PEER):
                self.listen(master, port)
        self.manifests.service("default/kubernetes", self.service_ip, 443, KAS)
        self.manifests.endpoints("default/kubernetes", addresses(masters), KAS)
        return masters

    def pod(self, node: Host, qualified_name: str, address: str, **manifest) -> Host:
        pod = node.pod(qualified_name.partition("/")[2], address)
        self.manifests.pod_subnet(node.name, str(ipaddress.ip_interface(address).network))
        self.manifests.pod(qualified_name, node.name, pod.address, **manifest)
        return pod

    def router(self, far_cidr: str) -> tuple[Host, Network]:
        """The gateway of the LAN, and the network beyond it."""
        far = Network("far", far_cidr)
        return self.lab.router("router", lan=self.lan.interface(1), far=far.interface(1)), far

    def resolver(
        self, clients: list[Host], *lines: str, network: Network | None = None, **resolv_conf
    ) -> Host:
        """A dnsmasq with these lines of configuration, which the clients ask."""
        resolver = self.machine("resolver", 53, network)
        dnsmasq(resolver, *lines)
        for client in clients:
            client.use_resolvers(resolver.address, **resolv_conf)
        return resolver

    def listen(self, host: Host, port: int, **options) -> None:
        """Serve TLS on the port, in place of whatever did."""
        self.stop_listening(host, port)
        self.listeners[host, port] = host.serve(port, **{"tls": True, **options})

    def stop_listening(self, host: Host, port: int) -> None:
        if server := self.listeners.pop((host, port), None):
            server.stop()

    # The clock

    @contextmanager
    def recording(self, *hosts: Host) -> Iterator[None]:
        """Capture on these hosts for the setting's duration. The clock starts at 0."""
        with ExitStack() as running:
            for host in hosts:
                running.enter_context(self.observe(host))
            self._start_s = time.monotonic()
            yield
            self.at(self.setting.duration_s)
        self._over.set()
        self.ip_addr = hosts[0].run("ip", "address").stdout
        if self._errors:
            raise self._errors[0]

    def observe(self, host: Host) -> AbstractContextManager:
        self.captures[host] = host.capture(
            self.lab.directory / f"{host.name}.pcap",
            interface="any" if self.setting.cooked else None,
            snap_bytes=self.setting.snap_bytes,
            link_type=self.setting.cooked,
        )
        return self.captures[host]

    def at(self, time_s: float) -> None:
        """Sleep until the clock says so."""
        self._over.wait(self._start_s + time_s - time.monotonic())

    def pause(self, about_s: float) -> bool:
        """Sleep, give or take a tenth. False once the scenario is over."""
        return not self._over.wait(about_s * self._random.uniform(0.9, 1.1))

    def meanwhile(self, action: Callable[..., object], *arguments, **options) -> None:
        """Run on another thread. An exception there fails the recording."""

        def act() -> None:
            try:
                action(*arguments, **options)
            except Exception as error:
                if not self._over.is_set():
                    self._errors.append(error)

        threading.Thread(target=act, daemon=True).start()

    def every(self, period_s: float, action: Callable[[], object]) -> Counter:
        """Repeat, with a rest between, and count what the action returns."""
        outcomes: Counter = Counter()

        def repeat() -> None:
            going = self.pause(self._random.uniform(0.05, 0.5) * period_s)
            while going:
                outcome = action()
                if not self._over.is_set():
                    outcomes[outcome] += 1
                going = self.pause(period_s)

        self.meanwhile(repeat)
        return outcomes

    # The traffic

    def poll(self, client: Host, address: str, port: int, period_s: float, **options) -> Counter:
        """A new TLS connection for each request."""
        options = {"tls": True, "timeout_s": 10, **options}
        return self.every(period_s, lambda: client.request(address, port, **options))

    def poll_name(self, client: Host, name: str, port: int, period_s: float, **options) -> Counter:
        """A lookup, and a new TLS connection to its first answer, for each request."""

        def request() -> str:
            found = client.resolve(name)
            return client.request(found[0], port, sni=name, **options) if found else "unresolved"

        return self.every(period_s, request)

    def dial(self, client: Host, address: str, port: int, **options) -> socket.socket:
        """A TLS connection that lasts until it is closed or the lab ends."""
        connection = client.dial(address, port, **{"tls": True, "timeout_s": 10, **options})
        connection.settimeout(None)
        self.lab.cleanup.callback(connection.close)
        self.lab.cleanup.callback(hang_up, connection)
        return connection

    def keep_busy(self, connection: socket.socket, period_s: float, then: Callable[[], object] | None = None):
        """Make a request on it now and then, for as long as it works."""

        def converse() -> None:
            with suppress(OSError):
                while self.pause(period_s):
                    fetch(connection)
            connection.close()
            if then and not self._over.is_set():
                then()

        self.meanwhile(converse)

    def watch(self, client: Host, address: str, port: int, period_s: float = 8, **options) -> None:
        """A lasting connection, redialled if it breaks. Start it early for a handshake that is unseen."""

        def redial() -> None:
            while self.pause(1):
                with suppress(OSError):
                    return self.watch(client, address, port, period_s, **options)

        self.keep_busy(self.dial(client, address, port, **options), period_s, then=redial)

    def bustle(self, host: Host) -> None:
        """Healthy traffic that has nothing to do with the story: metrics scraped, logs shipped."""
        monitor = self.machine("monitor", 240)
        self.listen(host, 9100, tls=False)
        self.listen(monitor, 6514)
        self.poll(
            monitor, host.address, 9100, max(12, self.setting.duration_s / 6), tls=False, reply_bytes=700
        )
        self.watch(host, monitor.address, 6514, max(7, self.setting.duration_s / 10))


def addresses(hosts: list[Host]) -> list[str]:
    return [host.address for host in hosts]


def expect(outcomes: Counter, **fewest: int) -> None:
    """The client met these outcomes, each at least so often, and no other."""
    enough = all(outcomes[outcome] >= count for outcome, count in fewest.items())
    assert enough and set(outcomes) <= set(fewest), f"expected {fewest}, but the client met {dict(outcomes)}"
