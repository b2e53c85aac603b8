from __future__ import annotations

import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dialtrace.cli import outputs
from dialtrace.cli.addresses import host_and_port
from dialtrace.cli.console import say, warn
from dialtrace.cli.options import DURATION, context_options
from dialtrace.errors import DialtraceError

if TYPE_CHECKING:
    from dialtrace.cluster.options import ContextOptions


@click.command("check")
@click.option(
    "--target",
    "given",
    metavar="HOST:PORT",
    type=host_and_port,
    multiple=True,
    help="Dial this, and nothing from the context. Repeatable.",
)
@click.option(
    "--count",
    metavar="N",
    type=click.IntRange(min=1),
    default=5,
    help="Tries at each; more after a failure. Default: 5.",
)
@click.option("--interval", type=DURATION, default="1s", help="Between two to the same target. Default: 1s.")
@click.option("--timeout", type=DURATION, default="5s", help="How long a stage may take. Default: 5s.")
@click.option(
    "--rate",
    metavar="N",
    type=click.IntRange(1, 1000),
    default=20,
    help="Connects a second in all. Default: 20.",
)
@click.option(
    "-o", "--output", type=click.Choice(["text", "json", "markdown"]), default="text", help="Default: text."
)
@click.option(
    "-w",
    "--write",
    metavar="OUT.parquet",
    type=click.Path(path_type=Path, readable=False),
    help="Also save the rows as Parquet.",
)
@context_options
def command(
    given: tuple[tuple[str, int], ...],
    count: int,
    interval: float,
    timeout: float,
    rate: int,
    output: str,
    write: Path | None,
    context: ContextOptions,
) -> None:
    """Dial the control plane from here, and say what is wrong.

    Takes each API server, VIP, etcd and kubelet in the cluster context through resolve, connect, TLS
    and /readyz. Sends no credentials, and needs no root. Exits as `diagnose` does.
    """
    from dialtrace.check.rounds import Check, Pace
    from dialtrace.check.targets import context_targets, named_targets
    from dialtrace.cluster.load import load_cluster
    from dialtrace.cluster.names import Names
    from dialtrace.pipeline import diagnose_ticks, prepare
    from dialtrace.report.targets import as_report
    from dialtrace.text import counted

    pace = Pace(count, interval, timeout, rate)
    cluster = load_cluster(context, on_node=True, warn=warn)
    targets = named_targets(given, cluster) if given else context_targets(cluster)
    if not targets:
        raise DialtraceError(
            "nothing to check: the context has no API server, VIP, etcd or Node. "
            "Give --cluster, --kubeconfig, --vip or --target HOST:PORT."
        )
    with (
        outputs.stop_on_signals() as stop,
        outputs.open_writer(write, outputs.context_files(context)) as writer,
    ):
        seconds = max(1, round(max((count - 1) * interval, count * len(targets) / rate)))
        say(
            f"checking {counted(len(targets), 'target')}, {counted(count, 'try', 'tries')} each: about "
            f"{seconds} s"
        )
        check = Check(targets, pace, stop)
        ticks = prepare(check.ticks(), cluster, named_ports=frozenset(port for _, port in given))
        diagnosis = diagnose_ticks(outputs.written(ticks, writer) if writer else ticks, cluster)
    width = min(outputs.TEXT_WIDTH, shutil.get_terminal_size().columns)
    outputs.print_text(as_report(diagnosis, check.tallies, Names(cluster), output, width))
    sys.exit(outputs.EXIT_CODES[diagnosis.verdict])
