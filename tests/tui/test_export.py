import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from scapy.utils import rdpcap

from dialtrace.capture.replay import replay_captures
from dialtrace.store.parquet import read_info
from tests.tui.captured import refusal_and_success
from tests.tui.driving import on_screen, opened
from tests.tui.incident import Incident

INCIDENT = Incident()


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def incident(**options):
    return opened(INCIDENT.ticks, INCIDENT.cluster, diagnosis=INCIDENT.diagnosis, **options)


@on_screen
async def test_the_view_is_saved_as_parquet_that_admits_to_being_a_part():
    async with incident() as user:
        await user.press("3", "f", "e", *"failed", "enter")
        assert "Saved 7 connections" in user.words
    assert pq.read_table("failed.parquet")["id"].to_pylist() == [row["id"] for row in INCIDENT.failed]
    assert sum(read_info("failed.parquet").lost.values()) == 108 - 7


@on_screen
async def test_the_report_is_saved_as_markdown_under_the_suggested_name():
    async with incident() as user:
        await user.press("e", "tab", "enter")
    assert "port-filtered" in Path("dialtrace-20260921-141519.md").read_text()


@on_screen
async def test_it_asks_before_overwriting():
    report = Path("report.md")
    report.write_text("mine")
    async with incident() as user:
        await user.press("e", *"report.md", "enter")
        assert "report.md exists. Overwrite it? y/n" in user.words
        await user.press("enter", "n")
        assert report.read_text() == "mine"
        await user.press("enter", "y")
    assert "port-filtered" in report.read_text()


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("input.parquet", "it is also an input"),
        ("being-written.parquet", "is being written by -w"),
        ("nowhere/a.md", "There is no folder nowhere"),
        ("rows.csv", "End the name in one of .parquet, .md, .html, .pcapng"),
        (".", "Give the name of a file"),
        ("x" * 300 + ".md", "name too long"),
        ("packets.pcapng", "only a capture file has packets"),
    ],
    ids=lambda text: text[:20],
)
@on_screen
async def test_an_export_that_cannot_be_made_says_why_and_touches_nothing(name, reason, tmp_path):
    Path("input.parquet").write_text("input")
    async with incident(protected=[Path("input.parquet"), Path("being-written.parquet")]) as user:
        await user.press("e", *name, "enter")
        assert reason in user.words
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"input.parquet": "input"}


@on_screen
async def test_a_connections_packets_are_saved_as_pcapng(tmp_path):
    capture = refusal_and_success(tmp_path)
    async with opened(replay_captures([capture]), captures={None: [capture]}) as user:
        await user.press("3", "enter", "e", *"one.pcapng", "enter")
    assert [str(packet["TCP"].flags) for packet in rdpcap("one.pcapng")] == ["S", "SA", "A"]


@on_screen
async def test_the_overview_saves_the_packets_of_its_findings():
    capture = str(Path(__file__).parents[2] / "pcaps/port-filtered/capture.pcap.gz")
    async with opened(replay_captures([capture]), captures={None: [capture]}) as user:
        await user.press("e", *"evidence.pcapng", "enter")
        saved = int(re.search(r"Saved (\d+) packets", user.words)[1])
    assert [str(packet["TCP"].flags) for packet in rdpcap("evidence.pcapng")] == ["S"] * saved
