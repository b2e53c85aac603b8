"""Who dials whom: clients down the side, servers along the top, so that a bad row or column stands out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby

import pyarrow as pa
from rich.cells import cell_len

from dialtrace.cluster.model import Role
from dialtrace.cluster.names import role_title
from dialtrace.flows.summary import KEYS, LABELS
from dialtrace.report.ends import Row, client_name, place_of, server_address, server_name
from dialtrace.rules.diagnosis import Severity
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
_SHORT_ROLES = {
    Role.KONNECTIVITY_SERVER: "konnectivity",
    Role.MACHINE_CONFIG_SERVER: "MCS",
    Role.CONTROLLER_MANAGER: "controllers",
    Role.SCHEDULER: "scheduler",
}
_NO_ROLE = "port"
_LEAST_COLUMN = 9
_COUNTS = ("attempts", "decided", "failed", "pending", "connected", "unseen", "fault")
_COLUMNS = ("path", *KEYS, *LABELS, *_COUNTS)


class Map:
    def __init__(self, paths: pa.Table, scene: Scene, height: int) -> None:
        self._scene = scene
        self._paths: list[Row] = paths.select(_COLUMNS).to_pylist()
        self._broken = scene.selection.timeline.broken()
        self._label_limit = 40 if scene.width >= WIDE else 16
        self._row_limit = self._label_limit + 4
        clients, servers = self._members()
        longest = max(len(member.address) for member in (*clients, *servers))
        self._with_addresses = scene.width >= WIDE and (len(servers) + 3) * (longest + 2) <= scene.width
        self._rows = fold(clients, max(2, height - _HEAD_LINES - self._with_addresses), _CLIENT_ORDER)
        self._group_width = max(len(band.group) for band in self._rows) + 1
        self._row_width = min(self._row_limit, max(cell_len(band.label) for band in self._rows)) + 2
        self._address_width = max(len(self._address(band)) for band in self._rows) + 2 * self._with_addresses
        self._row_of = {path: band for band in self._rows for one in band.members for path in one.paths}
        self.lines: list[Line] = []
        self.cells: dict[Page, tuple[Band, Band]] = {}
        room = scene.width - self._group_width - self._row_width - self._address_width
        slots = max(1, room // _LEAST_COLUMN)
        if len(servers) <= slots and self._fits(fold(servers, slots, _SERVER_ORDER), room):
            return
        # Healthy traffic outside the control plane is the first to lose its own columns.
        if not all(member.group.startswith(_NO_ROLE) for member in servers):
            for member in servers:
                if member.group.startswith(_NO_ROLE) and not any(member.badness):
                    member.group = OTHER_GROUP
        while not self._fits(columns := fold(servers, slots, _SERVER_ORDER), room) and len(columns) > 1:
            slots = len(columns) - 1

    def _fits(self, columns: Sequence[Band], room: int) -> bool:
        self.lines = self._draw(columns, room)
        return max(map(width_of, self.lines)) <= self._scene.width + 2

    def _members(self) -> tuple[list[Member], list[Member]]:
        scene, names = self._scene, self._scene.names
        faults = [finding for finding in scene.findings if finding.severity is Severity.FAULT]
        culprits = {party.address for finding in faults for party in finding.culprits}
        kinds = {node.name: "masters" if node.control_plane else "workers" for node in scene.cluster.nodes}
        clients: dict[str, Member] = {}
        servers: dict[tuple[str, int], Member] = {}

        def client(path: Row) -> Member:
            address, name = path["client_ip"], place_of(path, "client", names)
            if name in kinds:
                group = kinds[name]
            elif path["client_role"] == Role.KONNECTIVITY_AGENT:
                group = "agents"
            elif path["pod"] and not name:
                group, name = "pods", client_name(path, names)
            else:
                group = "pods" if names.pod_at(address) else "nodes" if name else OTHER_GROUP
            return Member(group, wording.short_name(name, address, scene), printable(address), name)

        def server(path: Row) -> Member:
            role = _SHORT_ROLES.get(path["server_role"]) or wording.service_of(path) or _NO_ROLE
            group = f"{role} {path['server_port']}"
            label = wording.short_name(place_of(path, "server", names), path["server_ip"], scene)
            if label in group and (":" not in path["server_ip"] or scene.width >= WIDE):
                label = printable(path["server_ip"])  # the heading already says "API VIP"
            return Member(group, label, server_address(path), server_name(path, names))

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
        return (
            _told_apart(list(clients.values()), self._row_limit),
            _told_apart(list(servers.values()), self._label_limit),
        )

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
        total = {name: sum(path[name] for path in paths) for name in _COUNTS}
        attempts, failed, pending = total["attempts"], total["failed"], total["pending"]
        mark = wording.path_mark(bool(total["fault"]), failed, pending, total["connected"] + total["unseen"])
        if failed:
            text = f"{brief(failed)}/{brief(total['decided'])}"
        elif mark is wording.WAITING:
            text = f"{brief(pending)}/{brief(attempts)}"
        elif mark is wording.FAULT:
            # A bare number after the cross would read as that many failures.
            broken = sum(self._broken.get(path["path"], 0) for path in paths if path["fault"])
            text = f"{brief(broken)}/{brief(attempts)}" if broken else f"{brief(attempts)} seen"
        else:
            text = brief(attempts)
        page: Page = path_page(paths[0], self._scene)
        if len(paths) > 1:
            page = PathsPage(f"{_title(row)} → {_title(column)}", tuple(path["path"] for path in paths))
        self.cells[page] = (row, column)
        return Span(f"{mark.text} {text}", mark.ink, page)


def _told_apart(members: list[Member], width: int) -> list[Member]:
    """Two addresses of one node would otherwise have the same label."""
    uses = Counter((member.group, member.label) for member in members)
    for member in members:
        if uses[member.group, member.label] > 1:
            named = f"{member.label} {member.address}"
            fits = member.label not in member.address and cell_len(named) <= width
            member.label = named if fits else member.address
    return members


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
