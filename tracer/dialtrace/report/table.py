"""`-o table`: the summary for each client, server and port, failures first."""

import textwrap
from itertools import zip_longest

import pyarrow as pa
from rich.cells import cell_len

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.flows.summary import OTHER, UNKNOWN, Summary
from dialtrace.report.ends import Row, client_name, server_address, server_name
from dialtrace.report.peers import percent, with_peers
from dialtrace.report.wording import COUNTED
from dialtrace.text import counted, duration, moment, printable

_GAP = "  "
_RIGHT_ALIGNED = frozenset({"TRIES", "P50", "P99", "RTT", "LOSS"})
_DISPENSABLE = ("P99", "LAST UTC", "P50", "LOSS", "RTT")  # in the order that a narrow terminal loses them
_NAMED = ("SERVER", "CLIENT")
_UNBROKEN_NAME = 24  # a column is left out before a name this short is broken

# A cell's parts share a line where there is room, and are stacked where there is not.
Cells = dict[str, list[str]]


def as_table(summary: Summary, cluster: Cluster, width: int | None) -> str:
    """With no `width`, as in a pipe, each path is one line. Addresses are never cut, whatever the width."""
    table = summary.paths().drop_columns("first_seen")
    table = with_peers(table, table)
    # As integers, because Arrow needs a time zone database to make a datetime, and containers lack one.
    last_us = table["last_seen"].cast(pa.int64())
    paths = table.drop_columns("last_seen").append_column("last_us", last_us).to_pylist()
    if not paths:
        ports = summary.info.ports if summary.info else None
        where = f" on port{'s' * (len(ports) > 1)} {', '.join(map(str, sorted(ports)))}" if ports else ""
        return textwrap.fill(f"No TCP connections were seen{where}.", width or 1000) + "\n"
    names = Names(cluster)
    rows = [_cells(path, names) for path in paths]
    for title, stands_out in (("RTT", "slow"), ("LOSS", "lossy")):
        if not any(path[stands_out] for path in paths):
            for row in rows:
                del row[title]
    rows.insert(0, {title: [title] for title in rows[0]})
    joined = [{title: [_join(title, parts)] for title, parts in row.items()} for row in rows]
    widths = _widths(joined)
    if width is None or _total(widths) <= width:
        rows = joined
    else:
        widths = _narrow(rows, width)
    return "\n".join([*(line for row in rows for line in _lines(row, widths)), "", *_footer(paths)]) + "\n"


def _cells(path: Row, names: Names) -> Cells:
    client, server = client_name(path, names), server_name(path, names)
    return {
        "CLIENT": _end(printable(path["client_ip"]), client),
        "SERVER": _end(server_address(path), server),
        "TRIES": [f"{path['attempts']:,}"],
        "OUTCOME": [f"{path[name]:,} {told}" for name, told in COUNTED.items() if path[name]],
        "P50": ["-" if path["p50_us"] is None else duration(path["p50_us"])],
        "P99": ["-" if path["p99_us"] is None else duration(path["p99_us"])],
        "RTT": ["-" if path["rtt_us"] is None else duration(path["rtt_us"])],
        "LOSS": [percent(path["loss"])],
        "LAST UTC": ["-" if path["last_us"] is None else f"{moment(path['last_us']):%H:%M:%S}"],
    }


def _end(address: str, name: str | None) -> list[str]:
    return [address] if not name else [name] if address == UNKNOWN else [address, name]


def _join(title: str, parts: list[str]) -> str:
    return f"{parts[0]} ({parts[1]})" if title in _NAMED and len(parts) > 1 else ", ".join(parts)


def _widths(rows: list[Cells]) -> dict[str, int]:
    return {title: max(cell_len(part) for row in rows for part in row[title]) for title in rows[0]}


def _total(widths: dict[str, int]) -> int:
    return sum(widths.values()) + len(_GAP) * (len(widths) - 1)


def _narrow(rows: list[Cells], width: int) -> dict[str, int]:
    """Fit stacked cells to `width`, by wrapping the names in `rows` and leaving columns out."""
    wanted = _widths(rows)
    widths = wanted | {title: max(cell_len(row[title][0]) for row in rows) for title in _NAMED}
    words = {
        title: max(cell_len(word) for row in rows for part in row[title] for word in _words(part))
        for title in _NAMED
    }
    for title in _NAMED:
        widths[title] = max(widths[title], min(words[title], _UNBROKEN_NAME))
    for title in _DISPENSABLE:
        if _total(widths) > width:
            widths.pop(title, None)
    while _total(widths) < width and (short := [title for title in _NAMED if widths[title] < wanted[title]]):
        widths[min(short, key=widths.__getitem__)] += 1
    for row in rows:
        for title in _NAMED:
            row[title][1:] = [line for name in row[title][1:] for line in _wrapped(name, widths[title])]
    return widths


def _words(name: str) -> list[str]:
    return name.replace("/", "/ ", 1).split() or [""]


def _wrapped(name: str, width: int) -> list[str]:
    """Break a pod's name after its namespace, and elsewhere only where it must be."""
    parts = name.replace("/", "/\n", 1).splitlines() if cell_len(name) > width else [name]
    return [
        line for part in parts for line in textwrap.wrap(part, width, break_on_hyphens=len(part.split()) == 1)
    ]


def _lines(row: Cells, widths: dict[str, int]) -> list[str]:
    lines = []
    for parts in zip_longest(*(row[title] for title in widths), fillvalue=""):
        padded = []
        for (title, width), part in zip(widths.items(), parts, strict=True):
            padding = " " * (width - cell_len(part))
            padded.append(padding + part if title in _RIGHT_ALIGNED else part + padding)
        lines.append(_GAP.join(padded).rstrip())
    return lines


def _footer(paths: list[Row]) -> list[str]:
    total = {name: sum(path[name] for path in paths) for name in ("attempts", "failed", "broke", "pending")}
    also = "".join(f", {total[name]:,} {name}" for name in ("broke", "pending") if total[name])
    seen = f"{counted(total['attempts'], 'connection')} on {counted(len(paths), 'path')}"
    lines = [f"{seen}; {total['failed']:,} failed{also}."]
    if any(path["client_ip"] == OTHER for path in paths):
        lines.append(f"There were too many paths to keep apart: '{OTHER}' sums the quietest.")
    return lines
