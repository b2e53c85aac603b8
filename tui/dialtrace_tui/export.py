"""Saves what is on the screen: rows as Parquet, the report as Markdown, packets as pcapng."""

import os
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path

from dialtrace.errors import DialtraceError
from dialtrace.files import atomic_output, cannot_write, refuse_overwrite
from dialtrace.text import counted
from dialtrace_tui.page import Page
from dialtrace_tui.scene import Scene
from dialtrace_tui.trace.packets import rows_in_captures
from dialtrace_tui.trace.rows import Row

_MOST_CONNECTIONS = 10_000  # for packets: a larger export is a copy of the capture, not evidence


class Format(StrEnum):
    PARQUET = ".parquet"
    MARKDOWN = ".md"
    PCAPNG = ".pcapng"


def destination(typed: str, chosen: Format, protected: Sequence[Path]) -> tuple[Path, Format]:
    """The name's own suffix decides the format; a name without one gets the chosen format's."""
    path = Path(os.path.expanduser(typed.strip()))
    if not typed.strip() or "\0" in typed or typed.rstrip().endswith("/") or os.path.isdir(path):
        raise DialtraceError("Give the name of a file.")
    refuse_overwrite(path, protected)
    if not path.suffix:
        path = path.with_suffix(chosen)
    if path.suffix.lower() not in tuple(Format):
        raise DialtraceError(f"End the name in one of {', '.join(Format)}.")
    refuse_overwrite(path, protected)
    if os.path.realpath(path) in map(os.path.realpath, protected):
        raise DialtraceError(f"{path} is being written by -w. Choose another name.")
    if not os.path.isdir(path.parent):
        raise DialtraceError(f"There is no folder {path.parent}.")
    return path, Format(path.suffix.lower())


def export(path: Path, kind: Format, page: Page, scene: Scene) -> str:
    """Returns a sentence that says what was saved."""
    save = {Format.PARQUET: _rows, Format.MARKDOWN: _report, Format.PCAPNG: _packets}[kind]
    return f"Saved {save(path, page, scene)} to {path.absolute()}"


def _rows(path: Path, page: Page, scene: Scene) -> str:
    from dialtrace.store.parquet import write_flows

    rows, info = page.rows(scene), scene.snapshot.info
    if info is None or not rows.num_rows:
        raise DialtraceError("Nothing was saved: there are no connections in this view.")
    # Rules argue from what is absent, so whoever reads this file must learn that it is only a part.
    if left_out := scene.snapshot.connections - rows.num_rows:
        info = replace(info, lost={**info.lost, "connections left out of this export": left_out})
    if scene.snapshot.partly_read:
        info = replace(info, lost={**info.lost, "inputs not read to their end": 1})
    write_flows(path, rows, replace(info, progress=None))
    return counted(rows.num_rows, "connection")


def _report(path: Path, page: Page, scene: Scene) -> str:
    from dialtrace.report.diagnosis import as_markdown

    if scene.snapshot.diagnosis is None or scene.snapshot.partly_read:
        raise DialtraceError("Nothing was saved: there is no verdict until the input has been read.")
    try:
        with atomic_output(path) as file:
            file.write(as_markdown(scene.snapshot.diagnosis).encode())
    except OSError as error:
        raise cannot_write(path, error) from error
    return "the report"


def _packets(path: Path, page: Page, scene: Scene) -> str:
    from dialtrace.capture.evidence import write_evidence
    from dialtrace.report.evidence import save_evidence

    captures = scene.packets.captures
    if not captures:
        raise DialtraceError("Nothing was saved: only a capture file has packets. Export the rows instead.")
    findings = page.findings(scene) or ()
    if any(finding.examples for finding in findings):
        packets = save_evidence(path, findings, captures)
    else:
        rows = page.rows(scene)
        if rows.num_rows > _MOST_CONNECTIONS:
            raise DialtraceError(
                f"Nothing was saved: filter down to {_MOST_CONNECTIONS:,} connections first."
            )
        comments: dict[str | None, dict[int, str]] = {}
        for row in (Row(rows, index) for index in range(rows.num_rows)):
            for seen in rows_in_captures(row, captures):
                comments.setdefault(seen.node, {})[seen.id] = f"handshake: {row['handshake']}"
        packets = (
            write_evidence(path, [(captures[node], ids) for node, ids in comments.items()]) if comments else 0
        )
    if not packets:
        raise DialtraceError("Nothing was saved: this view has no packets.")
    return counted(packets, "packet")
