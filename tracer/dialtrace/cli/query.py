from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import click

from dialtrace.cli import streams
from dialtrace.cli.console import Notices
from dialtrace.cli.options import Wanted, context_options, selection_options

if TYPE_CHECKING:
    from dialtrace.cluster.options import ContextOptions
    from dialtrace.flows.tick import Tick


def _noticed(ticks: Iterator[Tick]) -> Iterator[Tick]:
    notices = Notices()
    for tick in ticks:
        notices(tick.info)
        yield tick
    notices.finish()


@click.command("query")
@click.argument("sql")
@click.argument("arguments", metavar="INPUT...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "json", "csv"]),
    default="table",
    help="Default: table. json is one row a line.",
)
@selection_options
@context_options
def command(
    sql: str,
    arguments: tuple[str, ...],
    output: str,
    wanted: Wanted,
    context: ContextOptions,
) -> None:
    """Run SQL over the tables `flows` and `lookups`.

    Takes the inputs of `replay`, and sees the same rows. "DESCRIBE flows" lists the columns.
    """
    from dialtrace import pipeline
    from dialtrace.query import open_database
    from dialtrace.report.results import as_columns, as_csv, as_json_lines

    with open_database() as database:
        database.check(sql)
        with (
            streams.stop_for(arguments) as stop,
            closing(
                pipeline.read(*streams.open_inputs(arguments, context, wanted, stop), stop=stop)
            ) as ticks,
        ):
            database.load(_noticed(ticks))
        written = {"table": as_columns, "json": as_json_lines, "csv": as_csv}[output]
        sys.stdout.writelines(written(*database.run(sql)))
