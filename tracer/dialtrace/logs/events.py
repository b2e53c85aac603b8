"""Events, whose messages quote errors and whose counts say how often."""

from collections.abc import Iterator

from dialtrace.cluster import fields
from dialtrace.cluster.fields import Object
from dialtrace.logs.rows import Said, Speaker
from dialtrace.logs.statements import plain, read_message

EVENT = "event"  # stands as the `comm` of its rows


def read_event(event: Object, speaker: Speaker, line: int) -> Iterator[Said]:
    """Of either API group, or as Insights shortens them."""
    message = fields.text(event, "message") or fields.text(event, "note")
    if not message or not (found := read_message(plain(message)).statements):
        return
    series, about = fields.section(event, "series"), fields.section(event, "involvedObject")
    time_us = (
        fields.time_us(series, "lastObservedTime")
        or fields.time_us(event, "lastTimestamp")
        or fields.time_us(event, "eventTime")
    )
    speaker = speaker._replace(
        client_node=fields.text(fields.section(event, "source"), "host"),
        comm=EVENT,
        namespace=fields.text(about, "namespace") or fields.text(event, "namespace"),
    )
    count = fields.number(fields.text(series, "count") or fields.text(event, "count")) or 1
    for _, statement in found:
        yield Said(speaker, statement, line, time_us, None if time_us is None else False, count)
