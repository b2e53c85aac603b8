"""Saves what is on the screen: rows as Parquet, the report as Markdown or HTML, packets as pcapng."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path

from dialtrace.errors import DialtraceError
from dialtrace.files import atomic_output, cannot_write, refuse_overwrite
from dialtrace.report.recent import ArrowRow
from dialtrace.text import counted
from dialtrace_tui.page import Page
from dialtrace_tui.trace.packets import rows_in_captures
from dialtrace_tui.view import View

_MOST_CONNECTIONS = 10_000  # for packets: a larger export is a copy of the capture, not evidence


class ExportFormat(StrEnum):
    PARQUET = ".parquet"
    MARKDOWN = ".md"
    HTML = ".html"
    PCAPNG = ".pcapng"


def destination(typed: str, chosen: ExportFormat, protected: Sequence[Path]) -> tuple[Path, ExportFormat]:
    """The name's own suffix decides the format; a name without one gets the chosen format's."""
    path = Path(os.path.expanduser(typed.strip()))
    if not typed.strip() or "\0" in typed or typed.rstrip().endswith("/") or os.path.isdir(path):
        raise DialtraceError("Give the name of a file.")
    refuse_overwrite(path, protected)
    if not path.suffix:
        path = path.with_suffix(chosen)
    if path.suffix.lower() not in tuple(ExportFormat):
        raise DialtraceError(f"End the name in one of {', '.join(ExportFormat)}.")
    refuse_overwrite(path, protected)
    if os.path.realpath(path) in map(os.path.realpath, protected):
        raise DialtraceError(f"{path} is being written by -w. Choose another name.")
    if not os.path.isdir(path.parent):
        raise DialtraceError(f"There is no folder {path.parent}.")
    return path, ExportFormat(path.suffix.lower())


def export(path: Path, kind: ExportFormat, page: Page, view: View) -> str:
    """Returns a sentence that says what was saved."""
    savers: dict[ExportFormat, Callable[[Path, Page, View], str]] = {
        ExportFormat.PARQUET: _rows,
        ExportFormat.MARKDOWN: partial(_report, "markdown"),
        ExportFormat.HTML: partial(_report, "html"),
        ExportFormat.PCAPNG: _packets,
    }
    return f"Saved {savers[kind](path, page, view)} to {path.absolute()}"


def _rows(path: Path, page: Page, view: View) -> str:
    from dialtrace.store.parquet import write_flows

    rows, info = page.rows(view), view.snapshot.info
    if info is None or not rows.num_rows:
        raise DialtraceError("Nothing was saved: there are no connections in this view.")
    # Rules argue from what is absent, so whoever reads this file must learn that it is only a part.
    if left_out := view.snapshot.connections - rows.num_rows:
        info = replace(info, lost={**info.lost, "connections left out of this export": left_out})
    if view.snapshot.partly_read:
        info = replace(info, lost={**info.lost, "inputs not read to their end": 1})
    write_flows(path, rows, replace(info, progress=None), view.narrowed.lookups)
    return counted(rows.num_rows, "connection")


def _report(form: str, path: Path, page: Page, view: View) -> str:
    from dialtrace.report.document import as_document

    if view.snapshot.diagnosis is None or view.snapshot.partly_read:
        raise DialtraceError("Nothing was saved: there is no verdict until the input has been read.")
    try:
        with atomic_output(path) as file:
            file.write(as_document(form, view.snapshot, view.cluster).encode())
    except OSError as error:
        raise cannot_write(path, error) from error
    return "the report"


def _packets(path: Path, page: Page, view: View) -> str:
    from dialtrace.capture.evidence import write_evidence
    from dialtrace.report.evidence import save_evidence

    captures = view.packets.captures
    if not captures:
        raise DialtraceError("Nothing was saved: only a capture file has packets. Export the rows instead.")
    findings = page.findings(view) or ()
    if any(finding.examples for finding in findings):
        packets = save_evidence(path, findings, captures)
    else:
        rows = page.rows(view)
        if rows.num_rows > _MOST_CONNECTIONS:
            raise DialtraceError(
                f"Nothing was saved: filter down to {_MOST_CONNECTIONS:,} connections first."
            )
        comments: dict[str | None, dict[int, str]] = {}
        for row in (ArrowRow(rows, index) for index in range(rows.num_rows)):
            for seen in rows_in_captures(row, captures):
                comments.setdefault(seen.node, {})[seen.id] = f"handshake: {row['handshake']}"
        packets = (
            write_evidence(path, [(captures[node], ids) for node, ids in comments.items()]) if comments else 0
        )
    if not packets:
        raise DialtraceError("Nothing was saved: this view has no packets.")
    return counted(packets, "packet")
