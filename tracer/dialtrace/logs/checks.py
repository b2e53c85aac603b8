"""OpenShift's PodNetworkConnectivityCheck objects.

People paste them whole and in part, as YAML, JSON or `describe` prints them, and flattened. An entry's
fields come in the same order in all of those, so they are read from the plain text, with no parser.
"""

import re
from collections.abc import Iterator

from dialtrace.flows.logged import Callee, Symptom
from dialtrace.logs.framing import Calendar
from dialtrace.logs.rows import Said, Speaker
from dialtrace.logs.section import Section
from dialtrace.logs.statements import Statement, host_of, read_message

CHECKER = "check-endpoints"
_STAMP = r"""["']?(\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[+-]\d\d:\d\d))"""
_FIELD = re.compile(
    rf"""\b(?:(?P<key>[Ss]ource ?Pod|namespace|Namespace|[Rr]eason)"?: ["']?(?P<value>[\w.:\[\]-]{{1,300}})"""
    rf"""|(?P<stamp>[Tt]ime|[Ee]nd)"?: {_STAMP}|(?P<message>[Mm]essage)"?: )"""
)
_REASON = re.compile(r"""[Rr]eason"?: "?(?:TCPConnect|DNSError|DNSResolve)""")
_RESOLVED = re.compile(r"resolved host name ([\w.-]{1,253}) successfully")
_SOURCE_NODE = re.compile(r"(?:kube-apiserver|etcd)-([\w.-]+)")


def holds_checks(text: str) -> bool:
    return bool(_REASON.search(text))


def read_checks(section: Section, speaker: Speaker, calendar: Calendar) -> Iterator[Said]:
    """A row for each entry, once, though an outage lists it again; and a success where an outage ends."""
    text, speaker = section.text, speaker._replace(client_node=None, comm=CHECKER)
    entries: dict[tuple[int | None, Statement], Said] = {}
    ends: list[tuple[int, int | None]] = []
    start, message, namespace = 0, "", speaker.namespace
    for field in _FIELD.finditer(text):
        key = (field["key"] or field["stamp"] or "message").lower().replace(" ", "")
        if key == "namespace":
            namespace = field["value"]
        elif key == "sourcepod":
            yield from _in_order(entries, ends)
            node = _SOURCE_NODE.fullmatch(field["value"])
            speaker = speaker._replace(
                origin_block=speaker.origin_block + 1,
                client_node=node[1] if node else None,
                namespace=namespace,
                pod=field["value"],
            )
        elif key == "message":
            start, message = field.end(), ""
        elif key == "reason":
            message = (
                text[start : field.start()][:2000] if field["value"].startswith(("TCPConnect", "DNS")) else ""
            )
        elif key == "end":
            ends.append((section.line_at(field.start()), calendar.dated(field[4])[0]))
        elif key == "time" and message:
            time_us = calendar.dated(field[4])[0]
            for statement in _statements(message):
                entries.setdefault(
                    (time_us, statement), Said(speaker, statement, section.line_at(start), time_us, False)
                )
            message = ""
    yield from _in_order(entries, ends)


def _statements(message: str) -> list[Statement]:
    if resolved := _RESOLVED.search(message):
        return [Statement(Symptom.RESOLVED, resolved[0], server_name=host_of(resolved[1]))]
    return [
        each._replace(callee=each.callee or Callee.API_SERVICE)
        for _, each in read_message(message).statements[-1:]
    ]


def _in_order(
    entries: dict[tuple[int | None, Statement], Said], ends: list[tuple[int, int | None]]
) -> list[Said]:
    """The entries of one object, oldest first. Empties both arguments for the next."""
    rows = list(entries.values())
    failed = next(
        (row for row in rows if row.statement.server_port and row.statement.symptom is not Symptom.ACCEPTED),
        None,
    )
    worked = {row.start_time for row in rows if row.statement.symptom is Symptom.ACCEPTED}
    if failed:
        restored = failed.statement._replace(symptom=Symptom.ACCEPTED, error="the outage ended")
        rows += (Said(failed.speaker, restored, line, end, False) for line, end in ends if end not in worked)
    entries.clear()
    ends.clear()
    return sorted(rows, key=lambda row: row.start_time or 0)
