"""Replay and diagnose from Python."""

import os
import warnings
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from dialtrace import inputs
from dialtrace.cluster.load import load_cluster
from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import named
from dialtrace.cluster.options import ContextOptions
from dialtrace.errors import DialtraceError
from dialtrace.fleet.diagnose import diagnose_inputs
from dialtrace.flows.schema import conform, no_rows
from dialtrace.flows.tick import Tick, TraceInfo
from dialtrace.rules.diagnoser import Diagnoser
from dialtrace.rules.diagnosis import Diagnosis
from dialtrace.store.footer import VERSION_KEY, Footer, decode, encode

File = str | os.PathLike[str]


def _cluster(files: File | Iterable[File], addresses: File | None, options: ContextOptions) -> Cluster:
    paths: Iterable[File] = [files] if isinstance(files, str | os.PathLike) else files
    options = replace(
        options,
        cluster=tuple(os.fspath(path) for path in paths),
        addresses=os.fspath(addresses) if addresses else None,
    )
    return load_cluster(options, on_node=False, warn=warnings.warn)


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

    The table's metadata holds the trace's time span and losses, which `diagnose` reads.
    Raises `DialtraceError` on bad input; a capture that is cut off gives its rows and a warning.
    """
    context = _cluster(cluster, addresses, ContextOptions(node=node))
    resolved = inputs.resolve([os.fspath(source) for source in sources])
    tables = [no_rows()]
    with closing(inputs.read(resolved, context, ports=None if ports is None else frozenset(ports))) as ticks:
        for tick in ticks:
            tables.append(tick.final)
    _warn([tick.info])
    return pa.concat_tables(tables).replace_schema_metadata(encode(Footer(tick.info)))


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
    context = _cluster(cluster, addresses, ContextOptions(node=node, vips=vips, server_count=server_count))
    files = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    if len(files) == len(sources):
        latest: dict[str | None, TraceInfo] = {}
        diagnosis = diagnose_inputs(
            inputs.resolve(files), context, watch=lambda info: latest.update({info.node: info})
        )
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
    info = decode(table.schema.metadata, "the table").info
    diagnoser = Diagnoser(context)
    for tick in named([Tick(conform(table.replace_schema_metadata()), no_rows(), info)], context):
        diagnoser.add(tick)
    return diagnoser.diagnosis()
