"""One machine or pod in the lab."""

import errno
import ipaddress
import itertools
import socket
import ssl
import subprocess
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from tests.lab import namespaces, tools
from tests.lab.congestion import Congestion
from tests.lab.firewall import Rule
from tests.lab.tcpdump import Capture
from tests.lab.tls import client_context
from tests.lab.traffic import Handler, Server, answer_requests, family_of, fetch, say_goodbye, tunnel

if TYPE_CHECKING:
    from tests.lab.lab import Lab

POD_BRIDGE = "cni0"


class Host:
    """A network namespace. Whatever is started in it ends with the lab."""

    def __init__(self, lab: "Lab", name: str) -> None:
        self.lab = lab
        self.name = name
        self.nic = ""
        self.addresses: list[str] = []
        self._serials = itertools.count()
        self._pod_subnets: set[str] = set()
        self._resolv_conf: Path | None = None
        self.netns = namespaces.create(name)
        self.netns_path = namespaces.NETNS_DIRECTORY / self.netns
        lab.cleanup.callback(namespaces.remove, self.netns)
        # Duplicate address detection would leave IPv6 unusable for the first second.
        self.sysctl("net.ipv6.conf.default.accept_dad", 0)
        self.ip("link set lo up")

    @property
    def address(self) -> str:
        return self.addresses[0]

    # Programs

    def run(self, *command, check=True, **options) -> subprocess.CompletedProcess:
        """Run to the end. The output is captured as text; options go to subprocess.run."""
        return tools.run(*self._inside(command), check=check, **options)

    def spawn(self, *command, **options) -> subprocess.Popen:
        """Start in the background. The pid is the program's own; options go to subprocess.Popen."""
        process = tools.spawn(*self._inside(command), **options)
        self.lab.cleanup.callback(tools.end, process)
        return process

    def entered(self) -> AbstractContextManager[None]:
        return namespaces.entered(self.netns)

    def _inside(self, command: Sequence) -> list[str]:
        line = ["nsenter", f"--net={self.netns_path}", *tools.command_line(*command)]
        if not self._resolv_conf:
            return line
        bind = 'mount --bind "$0" /etc/resolv.conf && exec "$@"'
        return [
            "unshare",
            "--mount",
            "--propagation=private",
            "sh",
            "-c",
            bind,
            str(self._resolv_conf),
            *line,
        ]

    # Names

    def use_resolvers(self, *addresses: str, search: str = "", options: str = "timeout:2 attempts:2") -> None:
        """Give the programs started from now on a resolv.conf of their own."""
        path = self.lab.directory / f"{self.name}-resolv.conf"
        lines = [
            *(f"nameserver {each}" for each in addresses),
            f"search {search or '.'}",
            f"options {options}",
        ]
        path.write_text("\n".join(lines) + "\n")
        self._resolv_conf = path

    def resolve(self, name: str) -> list[str]:
        """The addresses that the C library finds, after `use_resolvers`."""
        assert self._resolv_conf, f"{self.name} has no resolver"
        found = self.run("getent", "ahosts", name, check=False).stdout.splitlines()
        return list(dict.fromkeys(line.split()[0] for line in found))

    # Addresses and routes

    def ip(self, *commands: str) -> None:
        self.run("ip", "-batch", "-", input="\n".join(commands) + "\n")

    def sysctl(self, name: str, value: object) -> None:
        if not name.startswith("net."):
            raise tools.LabError(f"{name} is not a setting of a network namespace")
        with self.entered():
            Path("/proc/sys", *name.split(".")).write_text(str(value))

    def bring_up(self, nic: str, addresses: Sequence[str]) -> None:
        """An address may be followed by options of `ip address add`."""
        self.ip(*(f"address add {address} dev {nic}" for address in addresses), f"link set {nic} up")
        self.nic = self.nic or nic
        self.addresses += [address.split("/")[0] for address in addresses]

    def route(self, destination: str, via: str) -> None:
        self.ip(f"route replace {destination} via {via}")

    def forward(self) -> None:
        self.sysctl("net.ipv4.ip_forward", 1)
        self.sysctl("net.ipv6.conf.all.forwarding", 1)

    def add_vip(self, address: str) -> None:
        """Hold the address as keepalived does: a deprecated /128, or a /32 labelled vip."""
        marks = "nodad preferred_lft 0 noprefixroute" if ":" in address else "label vip"
        self.ip(f"address add {ipaddress.ip_interface(address)} dev {self.nic} {marks}")

    def remove_vip(self, address: str) -> None:
        self.ip(f"address delete {ipaddress.ip_interface(address)} dev {self.nic}")

    def pod(self, name: str, address: str) -> "Host":
        """A pod behind a veth, a bridge and masquerade. Its gateway is its subnet's first address."""
        subnet = ipaddress.ip_interface(address).network
        if not self._pod_subnets:
            self.forward()
            self.ip(f"link add {POD_BRIDGE} up type bridge mcast_snooping 0")
        if str(subnet) not in self._pod_subnets:
            self._pod_subnets.add(str(subnet))
            self.ip(f"address add {subnet[1]}/{subnet.prefixlen} dev {POD_BRIDGE}")
            ip = "ip6" if subnet.version == 6 else "ip"
            self.nat(f"{ip} saddr {subnet} {ip} daddr != {subnet} masquerade", hook="postrouting")
        pod, veth = Host(self.lab, name), f"veth{next(self._serials)}"
        self.ip(
            f"link add {veth} type veth peer name eth0 netns {pod.netns}",
            f"link set {veth} master {POD_BRIDGE} up",
        )
        pod.bring_up("eth0", [address])
        pod.route("default", via=str(subnet[1]))
        return pod

    def congest(self, toward: str, delay_ms: int) -> Congestion:
        """Delay all that this host sends by about so long, until `.stop()` or the end of a `with`."""
        congestion = Congestion(self, toward, delay_ms)
        self.lab.cleanup.callback(congestion.stop)
        return congestion

    # nftables

    def nft(self, rules: str) -> None:
        """Load a script, as `nft -f` does."""
        self.run("nft", "-f", "-", input=rules + "\n")

    def filter(self, *rules: str, hook: str = "input") -> Rule:
        """Filter rules, such as "tcp dport 6443 drop", until `.remove()` or the end of a `with`."""
        return Rule(self, f"filter{next(self._serials)}", "filter", hook, rules)

    def nat(self, *rules: str, hook: str = "prerouting") -> Rule:
        """NAT rules, such as "ip daddr 172.30.0.1 dnat ip to 192.0.2.10:6443"."""
        return Rule(self, f"nat{next(self._serials)}", "nat", hook, rules)

    # Traffic

    def serve(
        self,
        port: int,
        *,
        tls: bool | ssl.SSLContext = False,
        address: str = "::",
        handler: Handler = answer_requests,
    ) -> Server:
        """Listen, by default on every address of both families, until `.stop()`."""
        context = self.lab.certificate.server_context() if tls is True else tls or None
        with self.entered():
            listener = socket.create_server(
                (address, port), family=family_of(address), dualstack_ipv6=address == "::"
            )
        server = Server(listener, context, handler)
        self.lab.cleanup.callback(server.stop)
        return server

    def dial(
        self,
        address: str,
        port: int,
        *,
        tls: bool | ssl.SSLContext = False,
        sni: str | None = None,
        timeout_s: float | None = 5.0,
        proxy: tuple[str, int] | None = None,
    ) -> socket.socket:
        """An open connection, or OSError. On the deadline it closes the socket, as Go's dialler does."""
        first_hop = proxy or (address, port)
        with self.entered():
            connection = socket.socket(family_of(first_hop[0]))
        try:
            connection.settimeout(timeout_s)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.connect(first_hop)
            if proxy:
                tunnel(connection, address, port)
            if tls or sni:
                context = tls if isinstance(tls, ssl.SSLContext) else client_context()
                return context.wrap_socket(connection, server_hostname=sni)
        except OSError:
            connection.close()
            raise
        return connection

    def request(self, address: str, port: int, *, reply_bytes: int = 64, **dial_options) -> str:
        """Dial, fetch and close. Returns "ok", "timeout", "tls", "closed" or an errno's name."""
        try:
            with self.dial(address, port, **dial_options) as connection:
                fetch(connection, reply_bytes)
                say_goodbye(connection)
        except ssl.SSLError:
            return "tls"
        except OSError as error:
            unnumbered = "timeout" if isinstance(error, TimeoutError) else "closed"
            return errno.errorcode[error.errno] if error.errno else unnumbered
        return "ok"

    def capture(
        self,
        path: Path,
        *,
        interface: str | None = None,
        snap_bytes: int = 0,
        link_type: str | None = None,
        expression: str = "",
    ) -> Capture:
        """Start tcpdump, by default on the first NIC. It runs until `.stop()` or the end of a `with`."""
        return Capture(self, path, interface or self.nic, snap_bytes, link_type, expression)
