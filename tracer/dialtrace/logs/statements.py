"""What one message says happened. The innermost error is the cause, and what leads up to it says to whom."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from dialtrace.cluster.ip import canonical
from dialtrace.flows.logged import LOOKUPS, SUCCESSES, Callee, Symptom
from dialtrace.logs import phrases
from dialtrace.logs.phrases import Needs, Phrase, Topic

LEAD_IN = 2500  # characters before an error that are searched for its URL
QUOTED = 200  # characters of an error that a row keeps
_ESCAPE = re.compile(r"\\(?<!\\\\)\\*+(?:u00(?:3[ce]|26)|[\"nt\[\]])|[\u201c\u201d\u2019]")
_MEANT = {
    "u003e": ">",
    "u003c": "<",
    "u0026": "&",
    "n": " ",
    "t": " ",
    "\u201c": '"',
    "\u201d": '"',
    "\u2019": "'",
}
_ENDINGS = [(symptom, re.compile(words, re.IGNORECASE)) for symptom, words in phrases.ENDINGS.items()]
_BY_ANCHOR = {
    anchor: [(rank, phrase) for rank, phrase in enumerate(phrases.PHRASES) if phrase.anchor == anchor]
    for anchor in phrases.ANCHORS
}


class Destination(NamedTuple):
    host: str | None = None  # an address in RFC 5952 form, or a lower-case name
    port: int | None = None
    path: str = ""


class Statement(NamedTuple):
    """For a lookup, the server is the resolver, `server_name` is the question and `subject` the answer."""

    symptom: Symptom
    error: str
    callee: Callee | None = None
    server_ip: str | None = None
    server_port: int | None = None
    server_name: str | None = None
    client_ip: str | None = None
    subject: str | None = None
    proxy_target: str | None = None
    proxy_status: int | None = None
    tunnels_held: int | None = None
    tunnels_wanted: int | None = None


class Reading(NamedTuple):
    statements: tuple[tuple[int, Statement], ...]  # each after where it starts in the message
    asides: tuple[tuple[Topic, str], ...]


NOWHERE = Destination()


def plain(message: str) -> str:
    """Without the escapes that each layer of logging adds, and with single spaces."""
    if "\\" in message or not message.isascii():
        message = _ESCAPE.sub(lambda m: _MEANT.get(bare := m[0].lstrip("\\"), bare), message)
    return " ".join(message.split())


def host_of(text: str) -> str:
    return canonical(text) or text.lower().rstrip(".")


def port_of(text: str | None) -> int | None:
    return int(text) if text and 0 < int(text) < 65536 else None


def url_target(url: re.Match[str]) -> Destination:
    default = 80 if url["scheme"] == "http" else 443
    return Destination(host_of(url["host"]), port_of(url["port"]) or default, url["path"] or "")


def placed(host: str | None) -> tuple[str | None, str | None]:
    """A host as `server_ip` and `server_name`."""
    return (host, None) if host and canonical(host) else (None, host)


def read_message(text: str, asked: Destination = NOWHERE) -> Reading:
    """`text` is plain. `asked` is what the command that printed it was told to dial."""
    anchors = [anchor for anchor in phrases.ANCHORS if anchor in text]
    if not anchors:
        return Reading((), ())
    asides = tuple(
        (aside.topic, found[1])
        for aside in phrases.ASIDES
        if aside.anchor in anchors
        for found in aside.regex.finditer(text)
    )
    opening, middle = phrases.STATUS_CHANGE
    if (start := text.find(opening)) >= 0 and (turn := text.find(middle, start)) >= 0:
        return Reading(tuple(_status_change(text[start:turn], text[turn:], anchors, turn)), asides)
    return Reading(tuple(_statements(text, anchors, asked)), asides)


def _status_change(before: str, after: str, anchors: list[str], turn: int) -> Iterator[tuple[int, Statement]]:
    still = [statement for _, statement in _statements(after, anchors, NOWHERE)]
    failing = {(each.server_ip, each.server_name) for each in still}
    for _, old in _statements(before, anchors, NOWHERE):
        if old.symptom not in SUCCESSES and (old.server_ip, old.server_name) not in failing:
            symptom = Symptom.RESOLVED if old.symptom in LOOKUPS else Symptom.ANSWERED
            yield 0, old._replace(symptom=symptom, error="the error left the status")
    yield from ((turn, statement) for statement in still)


def _statements(text: str, anchors: list[str], asked: Destination) -> Iterator[tuple[int, Statement]]:
    found = sorted(
        (match.start(), rank, match)
        for anchor in anchors
        for rank, phrase in _BY_ANCHOR[anchor]
        for match in phrase.regex.finditer(text)
    )
    inner = [each for each in found if phrases.PHRASES[each[1]].needs is not Needs.SOLITUDE]
    said, end = False, 0
    for matches in (inner, found):
        for start, rank, match in matches:
            if start < end:
                continue
            lead_in = text[max(end, start - LEAD_IN) : start]
            if statement := _statement(phrases.PHRASES[rank], match, lead_in, asked):
                said = True
                yield start, statement
            end = match.end()
        if said or len(inner) == len(found):
            return
        end = 0


def _wanted(lead_in: str, tail: str) -> Destination:
    """What the request was for: the last URL before the error, or a `url=` field after it."""
    starts = [request.end() for request in phrases.REQUEST.finditer(lead_in)] if "://" in lead_in else []
    if starts and (url := phrases.URL.match(lead_in, starts[-1])):
        return url_target(url)
    if named := phrases.GRPC_TARGET.search(lead_in) or phrases.CHECKED.search(lead_in):
        return Destination(host_of(named["host"]), port_of(named["port"]))
    if (field := tail.find(' url="')) >= 0 and (url := phrases.URL.match(tail, field + len(' url="'))):
        return url_target(url)
    return NOWHERE


def _callee(words: str, path: str, port: int | None) -> Callee | None:
    for callee, marks in phrases.CALLEE_MARKS.items():
        if callee is Callee.API:  # an API client passes on the errors of whatever the API server called
            for by_path, pattern in phrases.CALLEE_PATHS.items():
                if pattern.match(path):
                    return by_path
            if not phrases.MAY_BE_THE_API.search(path):
                continue
        for mark in marks:
            if mark in words:
                return callee
    return phrases.CALLEE_PORTS.get(port or 0)


@lru_cache(64)
def _ending(words: str) -> Symptom:
    return next(symptom for symptom, pattern in _ENDINGS if pattern.fullmatch(words))


def _statement(phrase: Phrase, match: re.Match[str], lead_in: str, asked: Destination) -> Statement | None:
    if (symptom := phrase.symptom) is None:
        return None
    said = match.groupdict()
    tail = match.string[match.end() : match.end() + 400]
    wanted = _wanted(lead_in, tail)
    by_kubectl = phrases.KUBECTL_PREAMBLES[0] in lead_in
    if phrase.needs is Needs.TARGET and not (wanted.host or by_kubectl or "cannot connect once" in lead_in):
        return None
    if not wanted.host:
        wanted = asked
    if symptom is Symptom.PROXY_DENIED and phrase.needs is Needs.TARGET and not _follows_request(lead_in):
        return None
    dialled = Destination(host_of(said["host"]), port_of(said.get("port"))) if said.get("host") else NOWHERE
    port = dialled.port or port_of(said.get("port")) or wanted.port
    # curl names the proxy that it could not reach as it would the server.
    detour = wanted is asked and asked.port and dialled.port and dialled.port != asked.port
    if said.get("ending") and symptom is not Symptom.PROXY_FAILED:
        symptom = Symptom.PROXY_FAILED if detour else _ending(said["ending"])
    if symptom is Symptom.CLOSED and phrases.WATCH_ENDED in lead_in:
        return None
    proxied = symptom in (Symptom.PROXY_FAILED, Symptom.PROXY_DENIED)
    callee = phrase.callee or _callee(
        lead_in, said.get("path") or wanted.path, wanted.port if proxied else port
    )
    error = (said.get("error") or match[0]).strip()
    if len(error) > QUOTED:
        error = f"{error[: QUOTED - 64]}...{error[-61:]}"
    if symptom in LOOKUPS:
        resolver = canonical(said.get("resolver") or "")
        name = host_of(said["name"]) if said.get("name") else wanted.host
        return Statement(symptom, error, callee, resolver, 53 if resolver else None, name)
    if proxied:
        status = said.get("status")
        address, name = placed(dialled.host)
        return Statement(
            symptom,
            error,
            callee,
            address,
            dialled.port,
            name,
            proxy_target=wanted.host
            and f"{f'[{wanted.host}]' if ':' in wanted.host else wanted.host}:{wanted.port}",
            proxy_status=phrases.STATUS_CODES.get(status) or int(status) if status else None,
        )
    address, name = placed(dialled.host or wanted.host or (said.get("meant") and host_of(said["meant"])))
    return Statement(
        symptom,
        error,
        callee,
        address or canonical(said.get("address") or ""),
        port,
        name or placed(wanted.host)[1],
        canonical(said.get("client") or ""),
        _subject(said, callee, wanted, lead_in + match[0] + tail),
        tunnels_held=int(said["held"]) if said.get("held") else None,
        tunnels_wanted=int(said["wanted"]) if said.get("wanted") else None,
    )


def _follows_request(lead_in: str) -> bool:
    """A bare status text is a proxy's only straight after the URL: elsewhere it is the server's own."""
    *_, verb, last = ["", "", *lead_in[-LEAD_IN:].split()]
    return last == "server:" or (
        verb.endswith(("Get", "Post", "Put", "Patch", "Delete", "Head")) and "://" in last
    )


def _subject(
    said: dict[str, str | None], callee: Callee | None, wanted: Destination, words: str
) -> str | None:
    if said.get("namespace"):
        return f"{said['namespace']}/{said['subject']}"
    if callee is Callee.ETCD_PEER:
        member = phrases.ETCD_MEMBER.search(words)
        return member[1] if member else None
    if service := phrases.SERVICE_NAME.match(wanted.host or ""):
        return f"{service[2]}/{service[1]}"
    return said.get("subject")
