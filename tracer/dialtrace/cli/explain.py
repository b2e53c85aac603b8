import shutil
import sys
import textwrap

import click

from dialtrace.manual import FaultPage, fault_page, fault_pages

_WIDTH = 80


def _catalogue(width: int) -> str:
    pages = fault_pages()
    indent = " " * (max(map(len, pages), default=0) + 2)
    lines = (
        textwrap.fill(page.gist, width, initial_indent=id.ljust(len(indent)), subsequent_indent=indent)
        for id, page in pages.items()
    )
    return "\n".join([*lines, "", "`dialtrace explain ID` prints one fault's page."])


def _show(page: FaultPage, width: int) -> None:
    from rich.console import Console
    from rich.markdown import Markdown
    from rich.theme import Theme

    # Rich's own styles for code set a black background, which a light terminal does not have.
    console = Console(width=width, theme=Theme({"markdown.code": "bold"}))
    for number, (title, body) in enumerate(page.sections):
        console.print("\n" * bool(number) + title, style="bold underline", markup=False, highlight=False)
        console.print(Markdown(body, code_theme="ansi_light", hyperlinks=False))


@click.command("explain")
@click.argument("wanted", metavar="[ID]", required=False)
def command(wanted: str | None) -> None:
    """Print a fault's page: its sign, causes and fix.

    An ID is a finding's id, such as port-filtered. With none, it lists them. Needs no network.
    """
    width = max(50, min(_WIDTH, shutil.get_terminal_size().columns))
    if wanted is None:
        click.echo(_catalogue(width))
    elif sys.stdout.isatty():
        _show(fault_page(wanted), width)
    else:
        click.echo(fault_page(wanted).markdown, nl=False)
