from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dialtrace.cli import outputs
from dialtrace.cli.options import context_options, live_options, output_options

if TYPE_CHECKING:
    from dialtrace.cluster.options import ContextOptions
    from dialtrace.probes.options import LiveOptions


@click.command("live")
@live_options
@output_options
@context_options
def command(live: LiveOptions, output: str | None, write: Path | None, context: ContextOptions) -> None:
    """Trace this node's connects with eBPF. Needs root."""
    output = outputs.chosen_output(output)
    live = replace(live, system_calls=True)  # it is short, and someone is waiting for the exact errno
    protected = outputs.context_files(context)
    with outputs.stop_on_signals() as stop, outputs.open_writer(write, protected) as writer:
        ticks, cluster = outputs.start_live(live, context, snapshots=output == "tui", stop=stop)
        outputs.present(
            ticks,
            cluster,
            output=output,
            writer=writer,
            stop=stop,
            captures={},
            protected=[*protected, *filter(None, [write])],
            live=True,
        )
