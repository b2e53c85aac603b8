"""How findings from text name things and cite their lines."""

from collections.abc import Iterable, Sequence

from dialtrace.cluster.ip import canonical
from dialtrace.flows.logged import Callee
from dialtrace.logs.checks import CHECKER
from dialtrace.logs.events import EVENT
from dialtrace.logs.transcript import Remark
from dialtrace.rules import wording
from dialtrace.rules.case import grouped
from dialtrace.rules.diagnosis import Evidence, Party
from dialtrace.rules.logged.entries import count, span_us
from dialtrace.rules.logged.logbook import Entry
from dialtrace.rules.logged.text_case import TextCase
from dialtrace.rules.logged.trouble import Trouble
from dialtrace.text import counted, duration, printable

MOST_QUOTED = 4
MOST_LINES = 6
_CALLEES = {
    Callee.API: "the API",
    Callee.KUBELET: "the kubelet",
    Callee.ETCD: "etcd",
    Callee.ETCD_PEER: "the etcd member",
    Callee.WEBHOOK: "the webhook",
    Callee.API_SERVICE: "the aggregated API",
    Callee.KONNECTIVITY: "the konnectivity server",
    Callee.BACKEND: "the balancer's backend",
    Callee.POD_NETWORK: "the network check's target",
}


def party(text: TextCase, host: str | None) -> list[Party]:
    """Text may give only a name, which then stands for the address, or not even that."""
    if not host:
        return []
    if canonical(host):
        return [wording.party(text.case, host)]
    address = next((address for address, node in text.nodes.items() if node.name == host), None)
    return [Party(address or printable(host), printable(host) if address else None)]


def server(text: TextCase, trouble: Trouble) -> str:
    """Such as "the kubelet on worker-3 (192.0.2.13:10250)"."""
    title = _CALLEES[trouble.callee]
    if not canonical(trouble.host):
        port = f":{trouble.dialled.port}" if trouble.dialled.port else ""
        return f"{title} {printable(trouble.host)}{port}" if trouble.host else title
    place = party(text, trouble.host)[0]
    on_node = trouble.host in text.nodes and place.name == text.nodes[trouble.host].name
    name = place.name or next((e.server_name for e in trouble.failures if e.server_name), None)
    label = wording.label(Party(place.address, name and printable(name)), trouble.dialled.port)
    return f"{title} {'on' if on_node else 'at'} {label}"


def _client(entry: Entry) -> str | None:
    program = {CHECKER: "the connectivity checker", EVENT: None}.get(entry.comm or "", entry.comm)
    who = (
        "/".join(filter(None, (entry.namespace, entry.pod)))
        if entry.pod and entry.comm != CHECKER
        else program
    )
    return printable(" on ".join(filter(None, (who, entry.client_node)))) or None


def clients(entries: Iterable[Entry]) -> str:
    return wording.listing(filter(None, map(_client, entries))) or "a client"


def tally(entries: Sequence[Entry]) -> str:
    """Such as "5 failures logged over 4.6 min". There is no "of how many"."""
    over = f" over {duration(span_us(entries))}" if span_us(entries) >= 1e6 else ""
    return f"{counted(count(entries), 'failure')} logged{over}"


def cited(entries: Sequence[Entry]) -> list[Evidence]:
    """A quotation for each kind of line, the commonest first."""
    kinds = sorted(
        grouped(entries, lambda e: (e.origin, e.symptom, e.server_ip)).values(), key=lambda own: -count(own)
    )
    return [_quotation(own) for own in kinds[:MOST_QUOTED]]


def _quotation(own: Sequence[Entry]) -> Evidence:
    first = max(grouped(own, lambda entry: entry.error).values(), key=count)[0]
    lines = sorted({line for entry in own for line in (entry.line, entry.last_line)})
    times = (
        f" ({count(own):,} times{'' if len({e.error for e in own}) == 1 else ', in these or like words'})"
        if count(own) > 1
        else ""
    )
    speaker = "" if clients(own) == "a client" else f"{clients(own)}: "
    return Evidence(
        f"{speaker}{printable(first.error or first.symptom)}{times}.",
        time_us=None if first.time_assumed else first.first_us,
        origin=first.origin,
        lines=tuple(lines if len(lines) <= MOST_LINES else [*lines[: MOST_LINES - 1], lines[-1]]),
    )


def remarked(sentence: str, remark: Remark) -> Evidence:
    return Evidence(sentence, origin=remark.origin, lines=(remark.line,))


def from_table(text: TextCase, sentence: str, address: str) -> Evidence:
    origin, line = text.transcript.cited.get(address, (None, 0))
    return Evidence(sentence, origin=origin, lines=(line,) if origin else ())
