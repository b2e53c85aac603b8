"""What a report for a ticket holds beyond the diagnosis, whether it is written as HTML or as Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.flows.masks import all_of, any_of, one_of
from dialtrace.flows.schema import Handshake
from dialtrace.flows.summary import FAILURES, UNKNOWN, is_failure, path_keys
from dialtrace.report import ends
from dialtrace.report.ends import Row
from dialtrace.report.ladder import Rung, Tone, elapsed, remark, rungs
from dialtrace.report.peers import percent
from dialtrace.report.questions import questions
from dialtrace.report.recent import ArrowRow, each_row, position_of
from dialtrace.report.snapshot import Snapshot, keys_of
from dialtrace.report.timeline import TimeSeries
from dialtrace.rules.diagnosis import Diagnosis, DialPath, RowRef
from dialtrace.text import duration, endpoint, moment

# A report is read whole, so it stays short however large the trace.
MOST_WITH_PROOF = 10
_MOST_FAILING, _MOST_WORKING, _MOST_PEERS = 6, 4, 8
_MOST_PATHS, _MOST_TIMELINES = 30, 10


@dataclass(frozen=True)
class Grid:
    """A table of text. Each row has a tone."""

    titles: Sequence[str]
    rows: Sequence[tuple[Tone, Sequence[str]]]
    left_out: int = 0


@dataclass(frozen=True)
class Ladder:
    client: str
    server: str
    steps: Sequence[tuple[str, Rung]]  # each with the time since the first


@dataclass(frozen=True)
class Proof:
    """The connections behind one finding."""

    ladder: Ladder | None
    connections: Grid  # failing ones, then working ones
    peers: Grid
    title: str  # of `connections`


class ReportContents:
    def __init__(self, snapshot: Snapshot, cluster: Cluster) -> None:
        assert snapshot.diagnosis is not None
        self.diagnosis: Diagnosis = snapshot.diagnosis
        self.snapshot, self.cluster, self.names = snapshot, cluster, Names(cluster)
        self.version = version("dialtrace")
        self.paths = snapshot.judged(snapshot.paths)

    def path_grid(self) -> Grid:
        return self._path_grid(self.paths, _MOST_PATHS)

    def lookup_grid(self) -> Grid:
        asked = questions(self.snapshot.lookups, self.snapshot.faults)
        rows = [
            (
                Tone.BAD if row["fault"] else Tone.WARN if row["failed"] else Tone.GOOD,
                [
                    f"{row['name'] or UNKNOWN} {row['type'] or ''}",
                    *(self._named(row[end]) for end in ("client_ip", "resolver_ip")),
                    f"{row['failed']:,} of {row['asked']:,}",
                    (row["answers"] or row["result"] or UNKNOWN).replace(",", ", "),
                ],
            )
            for row in each_row(asked.slice(0, _MOST_PATHS))
        ]
        return Grid(("Name", "Client", "Resolver", "Failed", "Latest"), rows, asked.num_rows - len(rows))

    def timelines(self, steps: int) -> list[tuple[str, TimeSeries]]:
        """Of the worst paths."""
        timeline = self.snapshot.timeline
        drawn = self.paths.filter(pc.is_in(self.paths["path"], pc.unique(timeline.cells["path"])))
        series = timeline.by_path(steps)
        return [
            (f"{self._client(path)} → {self._server(path)}", series.of(path["path"]))
            for path in each_row(drawn.slice(0, _MOST_TIMELINES))
        ]

    def proof(self, paths: Sequence[DialPath], examples: Sequence[RowRef] = ()) -> Proof:
        rows, keys = self.snapshot.rows, keys_of(paths)
        on_path = pc.is_in(self._row_keys, keys)
        positions = [found for one in examples if (found := position_of(rows, one)) is not None]
        is_bad = any_of(is_failure(rows), rows["broke"])
        # The rule's own examples come first, and other trouble on its paths fills the room that they leave.
        others = pc.indices_nonzero(all_of(on_path, is_bad))
        chosen = list(dict.fromkeys([*positions, *others[:_MOST_FAILING].to_pylist()]))[:_MOST_FAILING]
        failing = [ArrowRow(rows, index) for index in chosen]
        shown = sorted(failing, key=lambda row: row["start_time"] or 0)
        peers = self._peers(paths, keys)
        # Where nothing fails, as on a slow path, the path's own connections are no contrast.
        alike = peers.filter(peers["same_port"]) if pc.any(peers["same_port"]).as_py() else peers
        beside = pc.is_in(self._row_keys, alike["path"].slice(0, _MOST_PEERS).combine_chunks())
        own = all_of(on_path, pa.repeat(any(map(_is_bad, failing)), rows.num_rows))
        worked = all_of(one_of(rows["result"], Handshake.CONNECTED), pc.invert(rows["broke"]))
        working = [
            row
            for mask in (own, beside)
            for row in each_row(_nearest(rows.filter(all_of(mask, worked)), failing, _MOST_WORKING // 2))
        ]
        grid = Grid(
            ("Began (UTC)", "TCP source", "TCP destination", "Outcome", "Seen"),
            [
                *((Tone.BAD, _connection(row)) for row in shown),
                *((Tone.GOOD, _connection(row)) for row in working if failing),
            ],
        )
        title = "Failing connections" if any(map(_is_bad, failing)) else "Connections that show it"
        title += ", beside working ones" * bool(working)
        ladder = self._ladder(failing[0]) if failing else None
        return Proof(ladder, grid, self._path_grid(peers, _MOST_PEERS), title)

    @cached_property
    def _row_keys(self) -> pa.ChunkedArray:
        return path_keys(self.snapshot.rows)

    def _peers(self, paths: Sequence[DialPath], keys: pa.Array) -> pa.Table:
        """Paths on which nothing failed, to the same port or with an end in common."""
        every = self.paths
        client, server, port = (
            one_of(every[key], *{getattr(path, key) for path in paths} - {None})
            for key in ("client_ip", "server_ip", "server_port")
        )
        fine = all_of(
            pc.invert(any_of(pc.is_in(every["path"], keys), every["fault"], every["slow"], every["lossy"])),
            pc.equal(pc.add(every["failed"], every["broke"]), 0),
            pc.greater(pc.add(every["connected"], every["unseen"]), 0),
            any_of(port, client, server),
        )
        likeness = {"same_port": port, "same_server": server, "same_client": client}
        for name, values in likeness.items():
            every = every.append_column(name, values)
        return every.filter(fine).sort_by([(name, "descending") for name in (*likeness, "attempts")])

    def _path_grid(self, paths: pa.Table, most: int) -> Grid:
        shown = each_row(paths.slice(0, most))
        with_loss = any(path["loss"] is not None for path in shown)

        def cells(path: Row) -> list[str]:
            kinds = ", ".join(f"{path[kind]:,} {kind}" for kind in (*FAILURES, "broke") if path[kind])
            return [
                self._client(path),
                self._server(path),
                f"{path['attempts']:,}",
                kinds or "0",
                "-" if path["latency_us"] is None else duration(path["latency_us"]),
                *([percent(path["loss"])] if with_loss else []),
            ]

        titles = ("Client", "Server", "Tries", "Failed", "Round trip", *(["Resent"] if with_loss else []))
        return Grid(titles, [(tone_of([path]), cells(path)) for path in shown], paths.num_rows - len(shown))

    def _ladder(self, row: ArrowRow) -> Ladder:
        server = self._server(row)
        if row["backend_ip"]:
            server += f", sent on to {self._named(row['backend_ip'], row['backend_port'])}"
        client = ends.described(ends.client_name(row, self.names), _source(row))
        return Ladder(client, server, [(elapsed(rung, row), rung) for rung in rungs(row)])

    def _client(self, row: Row) -> str:
        return ends.described(ends.client_name(row, self.names), ends.client_address(row))

    def _server(self, row: Row) -> str:
        return ends.described(ends.server_name(row, self.names), ends.server_address(row))

    def _named(self, address: str | None, port: int | None = None) -> str:
        return ends.described(self.names.of(address or UNKNOWN), endpoint(address or UNKNOWN, port))


def tone_of(paths: Sequence[Row]) -> Tone:
    """Only the rules may call something a fault: other trouble is merely pointed out."""
    if any(path["fault"] for path in paths):
        return Tone.BAD
    if any(path[sign] for path in paths for sign in ("failed", "broke", "slow", "lossy")):
        return Tone.WARN
    return Tone.GOOD if any(path["connected"] or path["unseen"] for path in paths) else Tone.FAINT


def _is_bad(row: Row) -> bool:
    return row["result"] in FAILURES or row["broke"]


def _nearest(rows: pa.Table, failing: Sequence[Row], count: int) -> pa.Table:
    """In time, to the first failure: a network engineer compares the two in one stretch of a log."""
    time_us = next((row["start_time"] for row in failing if row["start_time"]), 0)
    apart_us = pc.abs(pc.subtract(rows["start_time"].cast(pa.int64()), time_us))
    return rows.take(pc.sort_indices(apart_us)[:count])


def _source(row: Row) -> str:
    return endpoint(ends.client_address(row), row["client_port"] or None)


def _connection(row: Row) -> list[str]:
    def leg(end: str, kind: str) -> str:
        return f" ({kind} to {endpoint(row[f'{end}_ip'], row[f'{end}_port'])})" if row[f"{end}_ip"] else ""

    began = "-" if row["start_time"] is None else f"{moment(row['start_time']):%Y-%m-%d %H:%M:%S.%f}"[:-3]
    took = "" if row["connect_us"] is None else f" in {duration(row['connect_us'])}"
    contested = (row["rival_mac"] or row["second_mac"]) and row["server_mac"] and f"from {row['server_mac']}"
    seen = [
        row["origin"] and f"{row['origin']}:{row['origin_line']}",
        row["first_frame"] and f"frame {row['first_frame']}",
        row["node"] and f"on {row['node']}",
    ]
    return [
        began,
        _source(row) + leg("snat", "SNAT"),
        ends.server_address(row) + leg("backend", "DNAT"),
        ", ".join(filter(None, [row["result"] + took, remark(row), contested])),
        " ".join(filter(None, seen)) or "-",
    ]
