from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dialtrace.cli import outputs, streams
from dialtrace.cli.console import warn
from dialtrace.cli.options import context_options, output_options, ports_option, window_options

if TYPE_CHECKING:
    from dialtrace.cluster.options import ContextOptions


def replay(
    arguments: Sequence[str],
    context: ContextOptions,
    output: str | None,
    write: Path | None,
    ports: frozenset[int] | None = None,
    since_us: int | None = None,
    until_us: int | None = None,
) -> None:
    from dialtrace.capture.decoding import head_start

    output = outputs.chosen_output(output)
    endless, tui = streams.any_stream(arguments), output == "tui"
    with ExitStack() as stack:
        stop = stack.enter_context(outputs.stop_on_signals()) if endless or tui else threading.Event()
        # Leaving the TUI or closing the pipe must not cut a file's export short.
        source_stop = stop if endless or write is None else None
        # Importing Arrow takes as long as decoding a large capture, so the two overlap.
        whole = not tui and since_us is None and until_us is None
        if early := whole and head_start(arguments, ports, source_stop):
            stack.callback(early.close)

        from dialtrace import inputs
        from dialtrace.capture.replay import ticks_of
        from dialtrace.cluster.load import load_cluster
        from dialtrace.cluster.names import named

        resolved = streams.resolve(arguments, stop if endless else None)
        protected = [*resolved.files, *outputs.context_files(context)]
        writer = stack.enter_context(outputs.open_writer(write, protected))
        cluster = load_cluster(context, on_node=False, warn=warn)
        if early:
            ticks = named(ticks_of(early), cluster)
        else:
            ticks = inputs.read(
                resolved,
                cluster,
                ports=ports,
                since_us=since_us,
                until_us=until_us,
                snapshots=tui,
                stop=source_stop,
            )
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
@ports_option
@window_options
@output_options
@context_options
def command(
    arguments: tuple[str, ...],
    ports: frozenset[int] | None,
    since_us: int | None,
    until_us: int | None,
    output: str | None,
    write: Path | None,
    context: ContextOptions,
) -> None:
    """Show the connections in captures, Parquet or recordings.

    An INPUT is a pcap or pcapng (also gzip, zstd or xz), dialtrace's Parquet, a recording
    directory, an s3:// address, or - for stdin. Give captures from several nodes as NODE=FILE.
    """
    replay(arguments, context, output, write, ports, since_us, until_us)
