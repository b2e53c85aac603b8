from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dialtrace.cli import outputs
from dialtrace.cli.addresses import host_and_port
from dialtrace.cli.console import Notices, warn
from dialtrace.cli.options import DURATION, context_options, live_options

if TYPE_CHECKING:
    from dialtrace.cluster.model import Cluster
    from dialtrace.cluster.options import ContextOptions
    from dialtrace.probes.options import LiveOptions

DEFAULT_UNSENT_BYTES = 1 << 30


def size_bytes(text: str) -> int:
    """Units as Kubernetes has them, with or without the B: Ki is 1024 and k is 1000."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([kmgt])(i?))?b?", text.strip().lower())
    size = 0
    if match:
        size = int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))
    if not size:
        raise click.BadParameter(f"{text!r} is not a size above zero. Write it as 500MiB or 2GiB.")
    return size


@click.command("record")
@click.argument("directory", metavar="DIR")
@click.option("--rotate", type=DURATION, default="60s", help="Start a new segment this often. Default: 60s.")
@click.option(
    "--keep",
    metavar="SIZE",
    type=size_bytes,
    default="1GiB",
    help="Remove the oldest segments past this size. Default: 1GiB.",
)
@click.option("--metrics", metavar="HOST:PORT", type=host_and_port, help="Serve /metrics and /healthz here.")
@click.option("--upload", metavar="s3://BUCKET/PREFIX", help="Also send finished segments to object storage.")
@click.option(
    "--keep-unsent",
    metavar="SIZE",
    type=size_bytes,
    help="While uploads fail, let DIR grow to this size. Default: 1GiB, or --keep if larger.",
)
@live_options
@context_options
def command(
    directory: str,
    rotate: float,
    keep: int,
    metrics: tuple[str, int] | None,
    upload: str | None,
    keep_unsent: int | None,
    live: LiveOptions,
    context: ContextOptions,
) -> None:
    """Keep a rolling record of this node's connects. Needs root.

    `replay`, `diagnose` and `query` read DIR, also while it is being written.
    """
    if not directory or "://" in directory:
        raise click.UsageError(
            "DIR is a local directory. For object storage, add --upload s3://BUCKET/PREFIX."
        )
    if keep_unsent and upload is None:
        raise click.UsageError("--keep-unsent goes with --upload.")
    from dialtrace.cluster.refresh import ContextRefresher
    from dialtrace.store.directory import Retention
    from dialtrace.store.recorder import Recorder
    from dialtrace.store.upload import destination

    retention = Retention(
        keep, None if upload is None else destination(upload), keep_unsent or DEFAULT_UNSENT_BYTES
    )
    notices = Notices()
    with outputs.stop_on_signals() as stop, ExitStack() as resources:
        recorder = Recorder(Path(directory), rotate, retention, warn)
        resources.enter_context(recorder)
        sinks = [recorder.add]
        if metrics:
            from dialtrace.metrics.collector import TraceMetrics
            from dialtrace.metrics.server import MetricsServer

            server = resources.enter_context(MetricsServer(*metrics))
        newest: list[Callable[[], Cluster]] = []

        def follow(first: Cluster) -> Callable[[], Cluster]:
            refresher = ContextRefresher(context, first, netns=next(iter(live.netns), None), warn=warn)
            resources.enter_context(refresher)
            newest.append(lambda: refresher.current)
            return newest[0]

        ticks, _ = outputs.start_live(live, context, snapshots=True, stop=stop, follow=follow)
        resources.enter_context(closing(ticks))
        if metrics:
            trace_metrics = resources.enter_context(TraceMetrics(newest[0], recorder, warn))
            server.start(trace_metrics)
            sinks.append(trace_metrics.add)
        for tick in ticks:
            for sink in sinks:
                sink(tick)
            notices(tick.info)
    notices.finish()
