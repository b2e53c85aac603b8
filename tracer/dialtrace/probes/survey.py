"""Asking the kernel for what no event tells. native/survey_events.c says what the answers are for."""

import socket
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address

from dialtrace.probes import netlink
from dialtrace.probes._tracker import ProbeTracker
from dialtrace.probes.events import address_events, route_event, survey_closing, unpacked
from dialtrace.probes.namespaces import all_namespaces, entered
from dialtrace.probes.processes import Owners

# Each listing walks the kernel's whole socket table, so on a large node they come less often.
_ROUTINE_INTERVAL_S, _ROUTINE_CPU_SHARE = 2.0, 0.003
_URGENT_INTERVAL_S, _URGENT_CPU_SHARE = 0.2, 0.02
_DISCARD_PORT = 9
_ADDRESS_INTERVAL_S = 30.0  # VIPs move and pods come and go
_SEARCH_INTERVAL_S = 2.0  # for a namespace that events name and we have no path to


class Surveyor:
    def __init__(
        self, tracker: ProbeTracker, chosen: Mapping[int, str] | None, exchanges: Callable[[], bytes]
    ) -> None:
        self._tracker, self._chosen, self._exchanges = tracker, chosen, exchanges
        self._paths = dict(chosen or {})
        self._routine_due = self._urgent_due = self._addresses_due = self._search_due = 0.0
        self.addresses: tuple[str, ...] = ()
        self.warnings: tuple[str, ...] = ()

    def survey_all(self, owners: Owners) -> None:
        """At the start, and after events were lost: there may be sockets that the tracker does not know."""
        self._read_addresses()
        self._routine_due = _due_after(
            self._survey(self._paths, owners), _ROUTINE_INTERVAL_S, _ROUTINE_CPU_SHARE
        )

    def survey_known(self) -> None:
        self._ask_routes()
        self._survey(self._tracker.wanted())

    def survey_if_due(self) -> bool:
        now = time.monotonic()
        if now >= self._addresses_due:
            self._read_addresses()
        self._ask_routes()
        if now < min(self._routine_due, self._urgent_due):
            return False
        wanted = self._tracker.wanted()
        if wanted and now >= self._routine_due:
            self._routine_due = _due_after(self._survey(wanted), _ROUTINE_INTERVAL_S, _ROUTINE_CPU_SHARE)
            return True
        urgent = [netns for netns, is_urgent in wanted.items() if is_urgent]
        if urgent and now >= self._urgent_due:
            self._urgent_due = _due_after(self._survey(urgent), _URGENT_INTERVAL_S, _URGENT_CPU_SHARE)
            return True
        return False

    def _ask_routes(self) -> None:
        for inode, address in self._tracker.unrouted():
            if inode not in self._paths and time.monotonic() >= self._search_due:
                self._read_addresses()
            error = 0
            with suppress(KeyError, OSError), entered(inode, self._paths[inode]):
                error = _route_error(unpacked(address))
            self._tracker.feed(route_event(inode, address, error))

    def _survey(self, namespaces: Iterable[int], owners: Owners | None = None) -> float:
        """Returns the CPU seconds that it took."""
        started_s, start_ns = time.thread_time(), time.monotonic_ns()
        limits = {}
        for inode in list(namespaces):
            if inode not in self._paths and time.monotonic() >= self._search_due:
                self._read_addresses()
            if inode not in self._paths:
                continue
            try:
                with entered(inode, self._paths[inode]):
                    self._list(inode, start_ns, owners)
                    limits[inode] = netlink.conntrack_is_full(), *netlink.listen_drops()
            except OSError as error:
                self._note_failure(inode, error)
        self._tracker.end_survey(self._exchanges() + survey_closing(limits, start_ns))
        return time.thread_time() - started_s

    def _list(self, inode: int, start_ns: int, owners: Owners | None) -> None:
        for messages in netlink.tcp_sockets():
            self._tracker.add_to_survey(messages, inode, start_ns, owners or {})
        if owners is not None:
            with suppress(OSError):  # then older connections have no backend, and that is all
                for messages in netlink.conntrack_entries():
                    self._tracker.add_to_survey(messages, inode, start_ns, {})

    def _note_failure(self, inode: int, error: OSError) -> None:
        try:
            with entered(inode, self._paths[inode]):
                pass
        except (FileNotFoundError, ProcessLookupError):
            del self._paths[inode]  # it has gone, or is now reached by another path
            return
        except OSError:
            pass
        if not self.warnings:
            self.warnings = (
                f"cannot list the sockets of {self._paths[inode]} ({error.strerror}), so connections older "
                "than the trace may be missing. That needs CAP_SYS_ADMIN and the tcp_diag module",
            )

    def _search(self) -> None:
        if self._chosen is None:
            self._paths = all_namespaces()
        elif missing := self._chosen.keys() - self._paths.keys():
            self._paths |= {inode: path for inode, path in all_namespaces().items() if inode in missing}
        self._search_due = time.monotonic() + _SEARCH_INTERVAL_S

    def _read_addresses(self) -> None:
        self._search()
        found: dict[IPv4Address | IPv6Address, None] = {}
        for inode, path in self._paths.items():
            with suppress(OSError), entered(inode, path):
                found |= dict.fromkeys(netlink.addresses())
        self._tracker.feed(address_events(found))
        self.addresses = tuple(str(each) for each in found if not each.is_loopback and not each.is_link_local)
        self._addresses_due = time.monotonic() + _ADDRESS_INTERVAL_S


def _route_error(address: IPv4Address | IPv6Address) -> int:
    """A UDP socket's connect() looks for a route and a source address as TCP's does, and sends nothing."""
    with socket.socket(
        socket.AF_INET if address.version == 4 else socket.AF_INET6, socket.SOCK_DGRAM
    ) as asker:
        return asker.connect_ex((str(address), _DISCARD_PORT))


def _due_after(cost_s: float, interval_s: float, cpu_share: float) -> float:
    return time.monotonic() + max(interval_s, cost_s / cpu_share)
