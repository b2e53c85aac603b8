"""The main screens as text. After a change that is meant, run with UPDATE_SCREENS=1 and read the diff."""

import os
from pathlib import Path

import pytest

from tests.tui.driving import LARGE, SMALL, on_screen, opened
from tests.tui.incident import IPV4, IPV6, Incident

SCREENS = {
    "overview": ("1",),
    "finding": ("enter",),
    "failed connection": ("enter",),
    "path": ("2", "enter"),
    "paths": ("2",),
    "connections": ("3",),
    "connection through NAT": (*"jjjjj", "enter"),
    "help": ("?",),
}


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "200x60"])
@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
@on_screen
async def test_the_main_screens_look_as_they_did(family, size):
    incident = Incident(IPV4 if family == "ipv4" else IPV6)
    dumps = []
    async with opened(incident.ticks, incident.cluster, size, diagnosis=incident.diagnosis) as user:
        for name, keys in SCREENS.items():
            await user.press(*keys)
            dumps.append(f"==== {name}; the cursor is on: {user.selected or 'nothing'}\n{user.text}")
    saved = Path(__file__).parent / "screens" / f"{family}-{size[0]}x{size[1]}.txt"
    if os.environ.get("UPDATE_SCREENS"):
        saved.write_text("".join(dumps), encoding="utf-8")
    assert "".join(dumps) == saved.read_text(encoding="utf-8")
