"""Who dials whom: clients down the side, servers along the top, so that a bad row or column stands out."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

import pyarrow as pa
from rich.cells import cell_len

from dialtrace.cluster.model import Role
from dialtrace.cluster.names import role_title
from dialtrace.report.ends import Row, server_address, server_name
from dialtrace.rules.finding import Severity
from dialtrace.text import printable
from dialtrace_tui.lines import Ink, Line, Span, brief, elide, padded, width_of
from dialtrace_tui.page import Page
from dialtrace_tui.pages import wording
from dialtrace_tui.pages.grouping import OTHER_GROUP, Band, Member, fold
from dialtrace_tui.pages.paths import PathsPage, path_page
from dialtrace_tui.scene import WIDE, Scene

LEGEND: Line = (
    *(wording.FAULT, Span(" fault  ", Ink.FAINT)),
    *(wording.FAILING, Span(" failed/tries  ", Ink.FAINT)),
    *(wording.FINE, Span(" fine", Ink.FAINT)),
)
_HEAD_LINES = 2
_CLIENT_ORDER = ("masters", "workers", "nodes", "agents", "pods")
_SERVER_ORDER = tuple(
    map(role_title, (Role.API_VIP, Role.LOAD_BALANCER, Role.SERVICE, Role.KAS, Role.ETCD, Role.KUBELET))
)
_LEAST_COLUMN = 9
_COLUMNS = (
    *("path", "client_ip", "server_ip", "server_port", "client_role", "server_role", "server_node", "pod"),
    *("attempts", "failed", "pending", "connected", "unseen", "fault"),
)


class Map:
    def __init__(self, paths: pa.Table, scene: Scene, height: int) -> None:
        self._scene = scene
        self._paths: list[Row] = paths.select(_COLUMNS).to_pylist()
        self._label_limit = 40 if scene.width >= WIDE else 16
        clients, servers = self._members()
        longest = max(len(member.address) for member in (*clients, *servers))
        self._with_addresses = scene.width >= WIDE and (len(servers) + 3) * (longest + 2) <= scene.width
        self._rows = fold(clients, max(2, height - _HEAD_LINES - self._with_addresses), _CLIENT_ORDER)
        self._group_width = max(len(band.group) for band in self._rows) + 1
        self._row_width = min(self._label_limit + 4, max(cell_len(band.label) for band in self._rows)) + 2
        self._address_width = max(len(self._address(band)) for band in self._rows) + 2 * self._with_addresses
        self._row_of = {path: band for band in self._rows for one in band.members for path in one.paths}
        self.cells: dict[Page, tuple[Band, Band]] = {}
        room = scene.width - self._group_width - self._row_width - self._address_width
        slots = min(len(servers), max(1, room // _LEAST_COLUMN))
        while True:
            columns = fold(servers, slots, _SERVER_ORDER)
            self.lines = self._draw(columns, room)
            if slots == 1 or max(map(width_of, self.lines)) <= scene.width + 2:
                break
            slots = max(1, min(slots, len(columns)) - 1)

    def _members(self) -> tuple[list[Member], list[Member]]:
        scene, names = self._scene, self._scene.names
        faults = [finding for finding in scene.findings if finding.severity is Severity.FAULT]
        culprits = {party.address for finding in faults for party in finding.culprits}
        kinds = {node.name: "masters" if node.control_plane else "workers" for node in scene.cluster.nodes}
        clients: dict[str, Member] = {}
        servers: dict[tuple[str, int], Member] = {}

        def client(path: Row) -> Member:
            address, name = path["client_ip"], names.of(path["client_ip"])
            group = kinds.get(name or "") or (
                "pods" if names.pod_at(address) else "nodes" if name else OTHER_GROUP
            )
            if path["client_role"] == Role.KONNECTIVITY_AGENT and name not in kinds:
                group = "agents"
            return Member(group, label(address), printable(address), name, False)

        def server(path: Row) -> Member:
            group = f"{wording.service_of(path) or 'port'} {path['server_port']}"
            short = label(path["server_ip"])
            short = printable(path["server_ip"]) if short in group and ":" not in path["server_ip"] else short
            return Member(group, short, server_address(path), server_name(path, names), False)

        def label(address: str) -> str:
            return printable(address) if scene.settings.addresses else wording.short_name(address, names)

        for index, path in enumerate(self._paths):
            source, target = path["client_ip"], (path["server_ip"], path["server_port"])
            ends = (
                (clients.get(source) or clients.setdefault(source, client(path)), source),
                (servers.get(target) or servers.setdefault(target, server(path)), target[0]),
            )
            for member, address in ends:
                member.paths.append(index)
                member.culprit |= path["fault"] and address in culprits
                member.faults += path["fault"]
                member.failed += path["failed"]
                member.attempts += path["attempts"]
        return list(clients.values()), list(servers.values())

    def _draw(self, columns: Sequence[Band], room: int) -> list[Line]:
        self.cells.clear()
        grid = [self._column(band) for band in columns]
        limit = max(self._label_limit, room // len(columns) - 2)
        widths = [
            max(
                min(limit, cell_len(band.label)),
                len(self._address(band)),
                *(cell_len(cell.text) for cell in cells.values()),
            )
            + 2
            for band, cells in zip(columns, grid, strict=True)
        ]
        margin = Span(" " * (self._group_width + self._row_width + self._address_width))
        groups, labels = [margin], [margin]
        for group, run in groupby(range(len(columns)), key=lambda index: columns[index].group):
            indexes = list(run)
            widths[indexes[-1]] += max(0, cell_len(group) + 2 - sum(widths[index] for index in indexes))
            rule = "─" * (sum(widths[index] for index in indexes) - cell_len(group) - 3)
            groups += padded(
                [Span(group, Ink.ACCENT), Span(f" {rule}", Ink.FAINT)], sum(widths[i] for i in indexes)
            )
        for band, width in zip(columns, widths, strict=True):
            labels += padded([_label(band, width - 2)], width)
        lines: list[Line] = [groups, labels]
        if any(addresses := [self._address(band) for band in columns]):
            lines.append([margin, Span("".join(map(str.ljust, addresses, widths)), Ink.FAINT)])
        for above, row in zip([None, *self._rows], self._rows, strict=False):
            group = "" if above and above.group == row.group else row.group
            line = [Span(group.ljust(self._group_width), Ink.ACCENT)]
            line += padded([_label(row, self._row_width - 2)], self._row_width)
            line.append(Span(self._address(row).ljust(self._address_width), Ink.FAINT))
            for cells, width in zip(grid, widths, strict=True):
                line += padded([cells.get(row, wording.NEUTRAL)], width)
            lines.append(line)
        return lines

    def _address(self, band: Band) -> str:
        """Beside a name, where there is room for both."""
        address = band.members[0].address
        return (
            address if self._with_addresses and len(band.members) == 1 and band.label not in address else ""
        )

    def _column(self, column: Band) -> dict[Band, Span]:
        by_row: dict[Band, list[Row]] = defaultdict(list)
        for member in column.members:
            for index in member.paths:
                by_row[self._row_of[index]].append(self._paths[index])
        return {row: self._cell(row, column, paths) for row, paths in by_row.items()}

    def _cell(self, row: Band, column: Band, paths: list[Row]) -> Span:
        attempts, failed, pending, connected, unseen, faults = (
            sum(path[name] for path in paths)
            for name in ("attempts", "failed", "pending", "connected", "unseen", "fault")
        )
        mark = wording.path_mark(bool(faults), failed, pending, connected + unseen)
        part = failed or (pending if mark is wording.WAITING else 0)
        text = f"{brief(part)}/{brief(attempts)}" if part else brief(attempts)
        page: Page = path_page(paths[0], self._scene)
        if len(paths) > 1:
            page = PathsPage(f"{_title(row)} → {_title(column)}", tuple(path["path"] for path in paths))
        self.cells[page] = (row, column)
        return Span(f"{mark.text} {text}", mark.ink, page)


def _label(band: Band, width: int) -> Span:
    alone = len(band.members) == 1
    ink = Ink.BAD if alone and band.members[0].culprit else Ink.PLAIN if alone else Ink.FAINT
    return Span(elide(band.label, width), ink)


def _title(band: Band) -> str:
    return f"{band.label} ({band.group})"


def describe(band: Band) -> Line:
    if len(band.members) > 1:
        return [Span(f"{band.group}: {band.label}", Ink.STRONG)]
    return wording.named_address(band.members[0].name, band.members[0].address)
