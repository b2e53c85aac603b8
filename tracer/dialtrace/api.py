"""Replay and diagnose from Python."""

import os
import warnings
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from dialtrace import inputs, pipeline
from dialtrace.cluster.model import Cluster
from dialtrace.cluster.options import ContextOptions
from dialtrace.errors import DialtraceError
from dialtrace.flows.lookups import no_lookups
from dialtrace.flows.schema import conform, no_rows
from dialtrace.flows.selection import Selection
from dialtrace.flows.tick import Tick, TraceInfo
from dialtrace.rules.diagnosis import Diagnosis
from dialtrace.store.footer import VERSION_KEY, Footer, decode, encode
from dialtrace.store.lookups import embedded, embedded_in

File = str | os.PathLike[str]


def _cluster(
    resolved: inputs.Inputs, files: File | Iterable[File], addresses: File | None, options: ContextOptions
) -> Cluster:
    paths: Iterable[File] = [files] if isinstance(files, str | os.PathLike) else files
    options = replace(
        options,
        cluster=tuple(os.fspath(path) for path in paths),
        addresses=os.fspath(addresses) if addresses else None,
    )
    return pipeline.load_context(resolved, options, warnings.warn)


def _warn(infos: Iterable[TraceInfo]) -> None:
    for warning in dict.fromkeys(warning for info in infos for warning in info.warnings):
        warnings.warn(warning, stacklevel=3)


def replay(
    *sources: File,
    ports: Iterable[int] | None = None,
    cluster: File | Iterable[File] = (),
    addresses: File | None = None,
    node: str | None = None,
) -> pa.Table:
    """The flow table of captures, Parquet files or recordings, as `dialtrace replay` gives it.

    The table's metadata holds the trace's time span, losses and lookups, which `diagnose` reads.
    Raises `DialtraceError` on bad input; a capture that is cut off gives its rows and a warning.
    """
    resolved = inputs.resolve([os.fspath(source) for source in sources])
    context = _cluster(resolved, cluster, addresses, ContextOptions(node=node))
    tables, lookups = [no_rows()], [no_lookups()]
    with closing(
        pipeline.read(resolved, context, Selection(None if ports is None else frozenset(ports)))
    ) as ticks:
        for tick in ticks:
            tables.append(tick.final)
            lookups.append(tick.lookups)
    _warn([tick.info])
    metadata = encode(Footer(tick.info)) | embedded(pa.concat_tables(lookups))
    return pa.concat_tables(tables).replace_schema_metadata(metadata)


def diagnose(
    *sources: pa.Table | File,
    cluster: File | Iterable[File] = (),
    addresses: File | None = None,
    node: str | None = None,
    vips: Iterable[str] = (),
    server_count: int | None = None,
) -> Diagnosis:
    """What `dialtrace diagnose` says of one table from `replay`, of files, or of the context alone."""
    vips = (vips,) if isinstance(vips, str) else tuple(vips)
    files = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    resolved = inputs.resolve(files)
    context = _cluster(
        resolved, cluster, addresses, ContextOptions(node=node, vips=vips, server_count=server_count)
    )
    if len(files) == len(sources):
        latest: dict[str | None, TraceInfo] = {}
        diagnosis = pipeline.diagnose(resolved, context, watch=lambda info: latest.update({info.node: info}))
        _warn(latest.values())
        return diagnosis
    table = sources[0]
    if len(sources) > 1 or not isinstance(table, pa.Table):
        raise DialtraceError(
            "diagnose() takes one table, or files. To join several, give them all to replay()."
        )
    if VERSION_KEY.encode() not in (table.schema.metadata or {}):
        raise DialtraceError(
            "this table lacks the metadata that says when its trace ended. Use the one that replay() "
            "returned (filtering keeps the metadata), or give diagnose() the file."
        )
    footer = decode(table.schema.metadata, "the table")
    info, lookups = embedded_in(table.schema.metadata, footer)
    _warn([replace(info, warnings=info.warnings[len(footer.info.warnings) :])])
    tick = Tick(conform(table.replace_schema_metadata()), no_rows(), info, lookups)
    return pipeline.diagnose_ticks(pipeline.prepare((each for each in [tick]), context), context)
