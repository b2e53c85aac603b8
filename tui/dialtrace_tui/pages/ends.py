"""The client and server columns of a list, and the foot that spells out the selected row's in full."""

from collections.abc import Callable

import pyarrow as pa

from dialtrace.flows.summary import KEYS, LABELS
from dialtrace.report.ends import Row, client_address, server_address
from dialtrace_tui.lines import Ink, Line, Span, elide, width_of
from dialtrace_tui.pages import wording
from dialtrace_tui.pages.listing import ListColumn, by, by_label, widest
from dialtrace_tui.view import View

_MEASURED_PATHS = 500  # columns are sized for the first of the paths; a longer name further down is elided


def end_columns(paths: pa.Table, view: View, address_rank: int, role_rank: int) -> list[ListColumn]:
    sample = paths.select([*KEYS, *LABELS]).slice(0, _MEASURED_PATHS).to_pylist()

    def label(address: str) -> str:
        return wording.short_name(view.names.of(address), address, view)

    def client(row: Row) -> str:
        return wording.short_client(row, view)

    def server(row: Row) -> str:
        return wording.short_server(row, view)

    def extra(
        title: str, text: Callable[[Row], str], rank: int, main: Callable[[Row], str], sort: str
    ) -> list[ListColumn]:
        """Left out where it would only repeat the main column."""
        if all(text(path) in main(path) for path in sample):
            return []
        return [
            ListColumn(
                title,
                widest(title, map(text, sample)),
                lambda row: Span(text(row), Ink.FAINT),
                rank,
                by(sort),
            )
        ]

    client_width, server_width = (
        widest("CLIENT", map(client, sample), 48),
        widest("SERVER", map(server, sample), 48),
    )
    return [
        ListColumn("CLIENT", client_width, client, 0, by_label("client_ip", label), least=15),
        *extra("CLIENT IP", client_address, address_rank + 1, client, "client_ip"),
        *extra("PROCESS", wording.process_of, role_rank, client, "comm"),
        ListColumn("SERVER", server_width, server, 0, by_label("server_ip", label, "server_port"), least=21),
        *extra("SERVER IP", server_address, address_rank, server, "server_ip"),
        *extra("ROLE", wording.service_of, role_rank, server, "server_role"),
    ]


def foot_line(label: str, line: Line, width: int) -> Line:
    """One line, in which a long name gives way to the address after it."""
    lead = Span(label.ljust(10), Ink.FAINT)
    name, *rest = line
    return [lead, name._replace(text=elide(name.text, max(8, width - width_of([lead, *rest])))), *rest]


def foot_ends(row: Row, view: View, aside: str = "") -> list[Line]:
    return [
        [Span((aside and f" {aside}").rjust(view.width, "─"), Ink.FAINT)],
        foot_line("Client", wording.client_of(row, view.names), view.width),
        foot_line("Server", wording.server_of(row, view.names), view.width),
    ]
