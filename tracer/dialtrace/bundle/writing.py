"""Writes a bundle. Its reports are made from its own rows and context, so they can say nothing more."""

import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import msgspec

from dialtrace import inputs, pipeline
from dialtrace.bundle.context import Mentions
from dialtrace.bundle.pseudonyms import Pseudonyms
from dialtrace.bundle.redaction import Redaction
from dialtrace.cluster.model import Cluster
from dialtrace.files import atomic_output, cannot_write, temporary_folder
from dialtrace.flows.tick import Tick
from dialtrace.inputs.bundle import BUNDLE_VERSION, CONTEXT, LOOKUPS, MANIFEST, ROWS, BundleManifest
from dialtrace.report.diagnosis import as_json
from dialtrace.report.document import as_document
from dialtrace.report.snapshot import Snapshot, snapshot_of
from dialtrace.rules.diagnosis import Diagnosis
from dialtrace.store.parquet import FlowWriter, read_flows


def write_bundle(
    path: Path,
    ticks: Iterable[Tick],
    cluster: Cluster,
    pseudonyms: Pseudonyms | None,
    watch: pipeline.Watch,
    warn: Callable[[str], None],
) -> Diagnosis:
    """Returns the bundle's own diagnosis. With no `ticks`, it holds only the context."""
    with temporary_folder("bundle") as scratch:
        rows, mentions = scratch / ROWS, Mentions()
        original = pipeline.diagnose_ticks(
            _saved(ticks, rows), cluster, mentions.add, lambda tick: watch(tick.info)
        )
        # A rule may argue from what is absent, so the cut stands only if it changes no finding.
        relevant = mentions.relevant(cluster)
        snapshot = _snapshot(rows, relevant)
        if relevant == cluster or _gist(snapshot.diagnosis, named=True) == _gist(original, named=True):
            cluster = relevant
        else:
            snapshot = _snapshot(rows, cluster)
        if pseudonyms:
            rows, cluster = _redacted(rows, cluster, Redaction(pseudonyms))
            snapshot = _snapshot(rows, cluster)
        assert snapshot.diagnosis is not None
        if _gist(snapshot.diagnosis) != _gist(original):
            now, before = _gist(snapshot.diagnosis), _gist(original)
            warn(
                f"the bundle is diagnosed as {now}, but the inputs as {before}. "
                "A rule may rest on a name that was replaced; say so in the ticket."
            )
        manifest = BundleManifest(BUNDLE_VERSION, f"dialtrace {version('dialtrace')}", pseudonyms is not None)
        members = {
            MANIFEST: _json(manifest),  # first, which is how a bundle is told from another zip file
            "report.html": as_document("html", snapshot, cluster).encode(),
            "report.md": as_document("markdown", snapshot, cluster).encode(),
            "diagnosis.json": as_json(snapshot.diagnosis).encode(),
            CONTEXT: _json(cluster),
        }
        _zip(path, members, [rows, rows.with_name(LOOKUPS)])
    return snapshot.diagnosis


def _saved(ticks: Iterable[Tick], path: Path) -> Iterator[Tick]:
    with FlowWriter(path) as writer:
        tick = None
        for tick in ticks:
            writer.add(tick)
            yield tick
        if tick:
            writer.finish(tick.info)


def _snapshot(rows: Path, cluster: Cluster) -> Snapshot:
    return snapshot_of(pipeline.read(inputs.resolve([str(rows)]), cluster) if rows.exists() else (), cluster)


def _gist(diagnosis: Diagnosis | None, *, named: bool = False) -> str:
    assert diagnosis is not None
    found = sorted(
        f"{finding.id} ({finding.severity}){finding.culprits if named else ''}"
        for finding in diagnosis.findings
    )
    return f"{diagnosis.verdict}{': ' * bool(found)}{', '.join(found)}"


def _redacted(rows: Path, cluster: Cluster, redaction: Redaction) -> tuple[Path, Cluster]:
    copy = rows.parent / "redacted" / ROWS
    copy.parent.mkdir()
    if rows.exists():
        redaction.record(cluster)  # so that its names are known in the trace's warnings
        with FlowWriter(copy) as writer:
            for tick in read_flows(str(rows)):
                writer.add(
                    replace(tick, final=redaction.table(tick.final), lookups=redaction.table(tick.lookups))
                )
            writer.finish(redaction.record(tick.info))
    return copy, redaction.record(cluster)


def _json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value, order="deterministic"), indent=1) + b"\n"


def _zip(path: Path, members: dict[str, bytes], tables: list[Path]) -> None:
    try:
        with atomic_output(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
            for table in filter(Path.exists, tables):
                archive.write(table, table.name, zipfile.ZIP_STORED)
    except OSError as error:
        raise cannot_write(path, error) from error
