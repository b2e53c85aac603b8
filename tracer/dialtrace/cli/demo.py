from __future__ import annotations

import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dialtrace.cli import outputs
from dialtrace.cli.console import say
from dialtrace.cli.options import output_options
from dialtrace.cli.replay import replay

if TYPE_CHECKING:
    from dialtrace.demos import Demo


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, outputs.TEXT_WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def _catalogue(demos: Sequence[Demo]) -> str:
    return "\n".join(f"{demo.id}\n{_wrapped(demo.story, '    ')}" for demo in demos)


def _diagnose_command(demo: Demo) -> str:
    context = demo.context
    flags = [("--cluster", path) for path in context.cluster]
    flags += [("--addresses", context.addresses)] if context.addresses else []
    lines = [*map(shlex.quote, demo.inputs), *map(shlex.join, flags)]
    return "  dialtrace diagnose " + " \\\n    ".join(lines)


def _invitation(demos: Sequence[Demo]) -> str:
    faults = [demo.id for demo in demos if demo.id == demo.fault]
    return (
        f"\nOpen another incident with `dialtrace demo ID`:\n{_wrapped(', '.join(faults), '  ')}\n"
        f"`dialtrace demo --list` adds {len(demos) - len(faults)} other views and healthy look-alikes."
    )


@click.command("demo")
@click.argument("wanted", metavar="[ID]", required=False)
@click.option("--list", "only_list", is_flag=True, help="List every incident, and open none.")
@output_options
def command(wanted: str | None, only_list: bool, output: str | None, write: Path | None) -> None:
    """Open a bundled incident. Needs no root and no network.

    An ID is a fault's id, such as mtu-black-hole. With none, it opens one and lists the others.
    """
    from dialtrace.demos import DEFAULT_ID, demos, find_demo

    if only_list:
        if wanted is not None or output or write:
            raise click.UsageError("--list opens no incident, so it takes no ID, -o or -w.")
        click.echo(_catalogue(demos()))
        return
    demo = find_demo(DEFAULT_ID if wanted is None else wanted)
    output = outputs.chosen_output(output)
    say(_wrapped(f"{demo.id}, recorded in a lab: {demo.story}") + "\n")
    replay(demo.inputs, demo.context, output, write)
    if output in ("tui", "table") and demo.fault:
        click.echo(f"\nFor this incident:\n{_diagnose_command(demo)}")
    if wanted is None:
        click.echo(_invitation(demos()), err=output in ("json", "none"))
