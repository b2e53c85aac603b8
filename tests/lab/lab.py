"""The lab: hosts, the switches between them, and the promise that all of it is removed."""

import itertools
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from tests.lab import namespaces
from tests.lab.host import Host
from tests.lab.lock import lab_lock
from tests.lab.tls import Certificate
from tests.lab.tools import LabError, LabUnavailable


class Lab:
    """A context manager. Nothing is created in the machine's own network namespace."""

    def __init__(self) -> None:
        self.cleanup = ExitStack()
        self._bridges: set[str] = set()
        self._ports = itertools.count()

    def __enter__(self) -> "Lab":
        with ExitStack() as stack:
            stack.enter_context(lab_lock(shared=True))
            stack.push(self.cleanup)
            namespaces.remove_stale()
            directory = tempfile.TemporaryDirectory(prefix=namespaces.unique_name("files-"))
            self.directory = Path(self.cleanup.enter_context(directory))
            try:
                self.switch = Host(self, "switch")
            except LabError as error:
                raise LabUnavailable(f"cannot create network namespaces here: {error}") from error
            self.switch.sysctl("net.ipv6.conf.default.disable_ipv6", 1)
            self._held = stack.pop_all()
        return self

    def __exit__(self, *exception) -> None:
        self._held.close()

    def host(
        self,
        name: str,
        *addresses: str,
        network: str = "lan",
        nic: str = "eth0",
        gateway: str | None = None,
        mtu: int = 1500,
    ) -> Host:
        """A machine with one NIC on a switch. Addresses carry their prefix: "192.0.2.10/24"."""
        host = Host(self, name)
        self.plug(host, *addresses, network=network, nic=nic, mtu=mtu)
        if gateway:
            host.route("default", via=gateway)
        return host

    def router(self, name: str, **networks: str | Sequence[str]) -> Host:
        """A forwarding host with a NIC, named after the network, on each: lan="192.0.2.1/24"."""
        router = Host(self, name)
        router.forward()
        for network, addresses in networks.items():
            listed = [addresses] if isinstance(addresses, str) else addresses
            self.plug(router, *listed, network=network, nic=network)
        return router

    def plug(self, host: Host, *addresses: str, network: str, nic: str, mtu: int = 1500) -> None:
        """Give the host another NIC."""
        bridge, port = f"sw-{network}", f"port{next(self._ports)}"
        if bridge not in self._bridges:
            self._bridges.add(bridge)
            self.switch.ip(f"link add {bridge} up type bridge mcast_snooping 0")
        self.switch.ip(
            f"link add {port} mtu {mtu} type veth peer name {nic} mtu {mtu} netns {host.netns}",
            f"link set {port} master {bridge} up",
        )
        host.bring_up(nic, addresses)

    @cached_property
    def certificate(self) -> Certificate:
        return Certificate.create(self.directory)
