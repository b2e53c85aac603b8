from __future__ import annotations

import shutil
import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from dialtrace.cli import outputs, streams
from dialtrace.cli.console import Notices
from dialtrace.cli.options import PORTS, Wanted, context_options

if TYPE_CHECKING:
    from dialtrace.cluster.options import ContextOptions
    from dialtrace.report.snapshot import Snapshot


def _read(argument: str, context: ContextOptions, ports: frozenset[int] | None) -> Snapshot:
    from dialtrace import pipeline
    from dialtrace.report.snapshot import snapshot_of

    notices = Notices()
    with streams.stop_for([argument]) as stop:
        inputs, cluster, selection = streams.open_inputs([argument], context, Wanted(ports), stop)
        ticks = pipeline.read(inputs, cluster, selection, stop=stop)
        snapshot = snapshot_of(ticks, cluster, lambda tick: notices(tick.info))
    notices.finish()
    return snapshot


@click.command("compare")
@click.argument("before")
@click.argument("after")
@click.option(
    "-o", "--output", type=click.Choice(["text", "json", "markdown"]), default="text", help="Default: text."
)
@click.option("--ports", type=PORTS, help="Only these, such as 6443,10250. Default: all.")
@context_options
@click.option(
    "--cluster-after",
    metavar="FILE|DIR",
    multiple=True,
    help="The objects for AFTER, where the fix changed them. Default: --cluster. Repeatable.",
)
def command(
    before: str,
    after: str,
    output: str,
    ports: frozenset[int] | None,
    context: ContextOptions,
    cluster_after: tuple[str, ...],
) -> None:
    """Say whether a fix worked.

    BEFORE and AFTER are each one input of `replay`; a folder, a quoted glob or a bundle can hold several
    nodes. Exits 1 if a fault is still there or new, else 3 if one was not tested, else 0; 2 on an error.
    """
    from dialtrace.report import changes
    from dialtrace.report.comparison import compare, exit_code

    if before == after == "-":
        raise click.UsageError("only one of BEFORE and AFTER can be standard input.")
    earlier = _read(before, context, ports)
    later = _read(after, replace(context, cluster=cluster_after or context.cluster), ports)
    assert earlier.diagnosis and later.diagnosis
    found = (compare(earlier, later), earlier.diagnosis, later.diagnosis)
    if output == "text":
        text = changes.as_text(*found, max(40, min(outputs.TEXT_WIDTH, shutil.get_terminal_size().columns)))
    else:
        text = changes.as_json(*found) if output == "json" else changes.as_markdown(*found)
    click.echo(text, nl=False)
    sys.exit(exit_code(found[0]))
