from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dialtrace.cli import outputs, streams
from dialtrace.cli.options import Wanted, context_options, output_options, selection_options

if TYPE_CHECKING:
    from dialtrace.cluster.options import ContextOptions

_EVERYTHING = Wanted()


def replay(
    arguments: Sequence[str],
    context: ContextOptions,
    output: str | None,
    write: Path | None,
    wanted: Wanted = _EVERYTHING,
) -> None:
    from dialtrace.capture.decoding import head_start

    output = outputs.chosen_output(output)
    endless, tui = streams.any_stream(arguments), output == "tui"
    with ExitStack() as stack:
        stop = stack.enter_context(outputs.stop_on_signals()) if endless or tui else threading.Event()
        # Leaving the TUI or closing the pipe must not cut a file's export short.
        source_stop = stop if endless or write is None else None
        # Importing Arrow takes as long as decoding a large capture, so the two overlap.
        whole = not tui and wanted.since is None and wanted.until is None
        if early := whole and head_start(arguments, wanted.ports, source_stop):
            stack.callback(early.close)

        from dialtrace import pipeline
        from dialtrace.capture.replay import ticks_of

        resolved, cluster, selection = streams.open_inputs(
            arguments, context, wanted, stop if endless else None
        )
        protected = [*resolved.files, *outputs.context_files(context)]
        writer = stack.enter_context(outputs.open_writer(write, protected))
        if early:
            ticks = pipeline.prepare(ticks_of(early), cluster, named_ports=wanted.ports or frozenset())
        else:
            ticks = pipeline.read(resolved, cluster, selection, snapshots=tui, stop=source_stop)
        outputs.present(
            ticks,
            cluster,
            output=output,
            writer=writer,
            stop=stop,
            captures=resolved.captures,
            protected=[*protected, *filter(None, [write])],
        )


@click.command("replay")
@click.argument("arguments", metavar="INPUT...", nargs=-1, required=True)
@selection_options
@output_options
@context_options
def command(
    arguments: tuple[str, ...],
    wanted: Wanted,
    output: str | None,
    write: Path | None,
    context: ContextOptions,
) -> None:
    """Show the connections in captures, Parquet, recordings or logs.

    An INPUT is a pcap or pcapng (also gzip, zstd or xz), dialtrace's Parquet, a recording
    directory, an s3:// address, logs, a must-gather, or - for stdin.
    Give captures from several nodes as NODE=FILE.
    """
    replay(arguments, context, output, write, wanted)
