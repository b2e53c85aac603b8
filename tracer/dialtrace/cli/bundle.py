from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from dialtrace.cli import outputs, streams
from dialtrace.cli.console import Notices, say, warn
from dialtrace.cli.options import Wanted, context_options, selection_options

if TYPE_CHECKING:
    from dialtrace.cluster.options import ContextOptions

_FILE = click.Path(path_type=Path, readable=False)


@click.command("bundle")
@click.argument("arguments", metavar="[INPUT]...", nargs=-1)
@click.option(
    "-w", "--write", "path", metavar="OUT.zip", type=_FILE, required=True, help="The file to write."
)
@click.option("--redact", is_flag=True, help="Replace every address and name, and leave out the logs' words.")
@click.option(
    "--key",
    "key_path",
    metavar="FILE",
    type=_FILE,
    help="With --redact: list here what each pseudonym stands for, and use the same ones if it exists.",
)
@selection_options
@context_options
def command(
    arguments: tuple[str, ...],
    path: Path,
    redact: bool,
    key_path: Path | None,
    wanted: Wanted,
    context: ContextOptions,
) -> None:
    """Write one file to attach to a ticket.

    Takes the inputs of `diagnose`. The file holds the reports, the rows and the part of the cluster
    context that bears on them, and is itself an input to every command.
    """
    from dialtrace import pipeline
    from dialtrace.bundle.key_file import new_key, read_key, write_key
    from dialtrace.bundle.pseudonyms import Pseudonyms
    from dialtrace.bundle.writing import write_bundle
    from dialtrace.files import check_writable, refuse_overwrite

    if not arguments and not outputs.context_files(context):
        raise click.UsageError("give an INPUT, or --cluster.")
    if key_path and (not redact or key_path.resolve() == path.resolve()):
        raise click.UsageError("--key goes with --redact, and names another file than -w.")
    if str(path) == "-":
        raise click.UsageError("-w needs the name of a file.")
    notices = Notices()
    with streams.stop_for(arguments) as stop:
        inputs, cluster, selection = streams.open_inputs(arguments, context, wanted, stop)
        for output in filter(None, (path, key_path)):
            refuse_overwrite(output, [*inputs.files, *outputs.context_files(context)])
            check_writable(output)
        key = read_key(key_path) if key_path else new_key()
        pseudonyms = Pseudonyms(key.key, (node.name for node in cluster.nodes)) if redact else None
        ticks = pipeline.read(inputs, cluster, selection, stop=stop) if inputs.traces else ()
        diagnosis = write_bundle(path, ticks, cluster, pseudonyms, notices, warn)
    notices.finish()
    if key_path and pseudonyms:
        key.originals |= {pseudonym: original for original, pseudonym in pseudonyms.given.items()}
        write_key(key_path, key)
        say(f"wrote {key_path}, which undoes the redaction: keep it out of the ticket")
    say(f"wrote {path}{', redacted' * redact}. {diagnosis.verdict.upper()}: {diagnosis.headline}")
