"""The report as one HTML page, which needs no script, no network and no other file."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2

from dialtrace.report import wording
from dialtrace.report.contents import MOST_WITH_PROOF, ReportContents, tone_of
from dialtrace.report.ends import Row
from dialtrace.report.grouping import CLIENT_ORDER, MAP_COLUMNS, SERVER_ORDER, MapSlot, fold, map_ends
from dialtrace.report.ladder import Tone
from dialtrace.report.peers import percent
from dialtrace.text import counted, duration, printable, utc

_SLOTS = 10  # on each side of the map
_DRAWING_ORDER = (Tone.FAINT, Tone.GOOD, Tone.WARN, Tone.BAD)


@dataclass(frozen=True)
class MapBox:
    place: float  # in rows from the top
    slot: MapSlot
    tone: Tone
    figures: str


@dataclass(frozen=True)
class MapLink:
    client: MapBox
    server: MapBox
    tone: Tone
    figures: str


def as_html(report: ReportContents) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dialtrace.report.templates", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Escaping leaves alone the characters that reverse or hide text. A macro's own output is a subclass.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters.update(utc=utc, counted=counted, elided=_elided)
    clients, servers, links = _map(report)
    return environment.get_template("report.html.jinja").render(
        report=report,
        diagnosis=report.diagnosis,
        wording=wording,
        most_with_proof=MOST_WITH_PROOF,
        clients=clients,
        servers=servers,
        links=links,
    )


def _elided(text: str, most: int) -> str:
    """Drop the middle: addresses and pod names differ at their ends."""
    head = most // 3
    return text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}"


def _figures(paths: Sequence[Row]) -> str:
    failed, broke, tries, decided = (
        sum(path[name] for path in paths) for name in ("failed", "broke", "attempts", "decided")
    )
    if failed or broke:
        return f"{failed + broke:,} of {tries if broke else decided:,} failed"
    if lossy := [path["loss"] for path in paths if path["lossy"]]:
        return f"{percent(max(lossy))} resent"
    times = [path["latency_us"] for path in paths if path["latency_us"] is not None]
    return counted(tries, "try", "tries") + (f", {duration(max(times))}" if times else "")


def _map(report: ReportContents) -> tuple[list[MapBox], list[MapBox], list[MapLink]]:
    paths = report.paths.select(MAP_COLUMNS).to_pylist()
    if not paths:
        return [], [], []
    ends = map_ends(paths, report.snapshot.faults, report.cluster, report.names)
    sides = [fold(ends[0], _SLOTS, CLIENT_ORDER), fold(ends[1], _SLOTS, SERVER_ORDER)]
    rows = max(map(len, sides))
    boxes: list[list[MapBox]] = []
    boxes_of_path: dict[int, list[int]] = defaultdict(list)
    for slots in sides:
        boxes.append([])
        for number, slot in enumerate(slots):
            indexes = [index for end in slot.members for index in end.paths]
            tone = Tone.BAD if any(end.culprit for end in slot.members) else Tone.PLAIN
            place = (number + 0.5) * rows / len(slots) - 0.5
            boxes[-1].append(MapBox(place, slot, tone, _figures([paths[index] for index in indexes])))
            for index in indexes:
                boxes_of_path[index].append(number)
    between: dict[tuple[int, int], list[Row]] = defaultdict(list)
    for index, (client, server) in boxes_of_path.items():
        between[client, server].append(paths[index])
    links = [
        MapLink(boxes[0][client], boxes[1][server], tone_of(own), _figures(own))
        for (client, server), own in between.items()
    ]
    return boxes[0], boxes[1], sorted(links, key=lambda link: _DRAWING_ORDER.index(link.tone))
