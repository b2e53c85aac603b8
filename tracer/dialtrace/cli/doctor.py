from __future__ import annotations

import textwrap

import click

from dialtrace.cli.console import EXIT_ERROR
from dialtrace.probes.options import LOADERS
from dialtrace.text import printable

_WIDTH = 80


@click.command("doctor")
@click.option("--loader", type=click.Choice(LOADERS), default="auto", help="The loader to try.")
def command(loader: str) -> None:
    """Say whether live tracing can work here, and what to change if not.

    It loads the probes for a moment, filtered so that they report nothing. Exits with 2 if they do
    not load.
    """
    from dialtrace.probes.checkup import Health, check_up

    checks = check_up(loader)
    worst = max((check.health for check in checks), key=list(Health).index)
    verdicts = {
        Health.OK: "Live tracing works here.",
        Health.LIMITED: "Live tracing works here, with limits.",
        Health.FAILED: "Live tracing cannot work here yet. Replay, diagnose and demo do not need it.",
    }
    click.echo(verdicts[worst] + "\n")
    for check in checks:
        label = f"  {check.health:<8}{check.subject:<11}"
        wrapper = textwrap.TextWrapper(_WIDTH, break_long_words=False, break_on_hyphens=False)
        wrapper.initial_indent, wrapper.subsequent_indent = label, " " * len(label)
        click.echo(wrapper.fill(printable(check.detail)))
    if worst is Health.FAILED:
        raise SystemExit(EXIT_ERROR)
