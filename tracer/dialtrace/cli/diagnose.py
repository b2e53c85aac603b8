from __future__ import annotations

import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dialtrace.cli import outputs, streams
from dialtrace.cli.console import Notices, say, warn
from dialtrace.cli.options import Wanted, context_options, diagnosis_option, selection_options
from dialtrace.errors import DialtraceError

if TYPE_CHECKING:
    from dialtrace.cluster.options import ContextOptions
    from dialtrace.inputs import Inputs
    from dialtrace.rules.diagnosis import Diagnosis


def _check_evidence(path: Path, resolved: Inputs, context: ContextOptions) -> None:
    from dialtrace.files import check_writable, refuse_overwrite

    refuse_overwrite(path, [*resolved.files, *outputs.context_files(context)])
    check_writable(path)
    if not resolved.captures:
        raise DialtraceError(
            "--evidence copies packets from capture files, and no input is one (a pipe, Parquet "
            "and recordings keep no packets). Give the pcap itself, or leave --evidence out."
        )


def _warn_of_unread_dumps(context: ContextOptions) -> None:
    from dialtrace.logs.recognise import is_dump

    for folder in filter(is_dump, context.cluster):
        warn(
            f"--cluster reads only the objects in {folder}. To judge its logs and connectivity checks too, "
            f"give it as an input: dialtrace diagnose {shlex.quote(folder)}"
        )


def _save_evidence(path: Path, diagnosis: Diagnosis, captures: Mapping[str | None, Sequence[str]]) -> None:
    from dialtrace.report.evidence import save_evidence
    from dialtrace.text import counted

    if written := save_evidence(path, diagnosis.findings, captures):
        say(f"wrote {counted(written, 'packet')} to {path}")
    else:
        warn(f"no finding rests on packets, so {path} was not written")


@click.command("diagnose")
@click.argument("arguments", metavar="[INPUT]...", nargs=-1)
@diagnosis_option
@click.option(
    "--evidence",
    metavar="OUT.pcapng",
    type=click.Path(path_type=Path, readable=False),
    help="Save just the packets behind the findings, with comments.",
)
@selection_options
@context_options
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, such as tcp://host:8786.")
def command(
    arguments: tuple[str, ...],
    output: str,
    evidence: Path | None,
    wanted: Wanted,
    context: ContextOptions,
    scheduler: str | None,
) -> None:
    """Say what is wrong.

    Takes the inputs of `replay`, or none where the cluster context is enough.
    Exits 0 if healthy, 1 on a fault, 2 on an error, and 3 if it cannot tell.
    """
    from dialtrace import pipeline

    notices = Notices()
    with streams.stop_for(arguments) as stop:
        resolved, cluster, selection = streams.open_inputs(arguments, context, wanted, stop)
        if not arguments:
            _warn_of_unread_dumps(context)
        if evidence:
            _check_evidence(evidence, resolved, context)
        if output in ("markdown", "html") and resolved.traces and scheduler is None:
            from dialtrace.report.snapshot import snapshot_of

            with closing(pipeline.read(resolved, cluster, selection, stop=stop)) as ticks:
                snapshot = snapshot_of(ticks, cluster, lambda tick: notices(tick.info))
            assert snapshot.diagnosis is not None
            diagnosis, traffic = snapshot.diagnosis, (snapshot, cluster)
        else:
            diagnosis = pipeline.diagnose(
                resolved, cluster, selection, scheduler=scheduler, stop=stop, watch=notices
            )
            traffic = None
    notices.finish()
    code = outputs.print_diagnosis(diagnosis, output, traffic)
    if evidence:
        _save_evidence(evidence, diagnosis, resolved.captures)
    sys.exit(code)
