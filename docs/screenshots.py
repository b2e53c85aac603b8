"""Writes docs/img/ from the real program on the bundled incidents: `make screenshots`."""

import asyncio
import io
import os
import tempfile
from pathlib import Path
from unittest import mock

from click.testing import CliRunner
from rich.console import Console
from rich.segment import Segment, Segments
from rich.terminal_theme import TerminalTheme

from dialtrace.cli.main import dialtrace
from tests.report.browser import chromium
from tests.scenarios.recordings import PCAPS, Recording
from tests.tui.driving import demo

FOLDER = Path(__file__).parent / "img"
# File name: the incident, the terminal's size and the keys to press.
SHOTS = {
    "overview": ("port-filtered", (80, 24), ()),
    "finding": ("port-filtered", (80, 30), ("enter",)),
    "connection": ("lb-hairpin", (80, 24), ("enter", "enter")),
    "incident": ("listener-down-healthy-outage-over", (80, 24), ("enter",)),
    "paths": ("intermittent-timeouts", (136, 16), ("2",)),
}
THEME = TerminalTheme((22, 25, 31), (214, 218, 224), [(0, 0, 0)] * 8)
# Rich's own template fetches a web font, which a README's image may not do.
TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" width="{width}" xmlns="http://www.w3.org/2000/svg" xml:space="preserve">
<style>
.{unique_id}-matrix {{ font: {char_height}px "DejaVu Sans Mono", Menlo, monospace; white-space: pre; }}
.{unique_id}-title {{ font: bold 16px sans-serif; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">
{backgrounds}<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""


def as_svg(strips, title, theme=THEME):
    console = Console(width=strips[0].cell_length, file=io.StringIO(), record=True, color_system="truecolor")
    console.print(Segments(segment for strip in strips for segment in (*strip, Segment.line())), end="")
    return console.export_svg(
        title=title, theme=theme, code_format=TEMPLATE, font_aspect_ratio=0.602, unique_id="t"
    )


def draw_report(incident):
    """The top of its HTML report."""
    recording = Recording(PCAPS / incident)
    result = CliRunner().invoke(dialtrace, ["diagnose", "-o", "html", *recording.inputs, *recording.context])
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        page.write_text(result.stdout, encoding="utf-8")
        chromium(page, "--window-size=1000,1660", f"--screenshot={FOLDER.resolve() / 'report.png'}")


async def main():
    FOLDER.mkdir(exist_ok=True)
    for name, (incident, size, keys) in SHOTS.items():
        async with demo(incident, size) as user:
            await user.press(*keys)
            path = FOLDER / f"{name}.svg"
            path.write_text(as_svg(user.strips, f"dialtrace demo {incident}"), encoding="utf-8")
        print(path)


if __name__ == "__main__":
    os.environ.pop("NO_COLOR", None)
    with mock.patch("locale.getencoding", return_value="UTF-8"):
        asyncio.run(main())
    draw_report("port-filtered")
