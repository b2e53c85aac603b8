"""Which later lines show a failure to be over."""

from dialtrace.flows import ports
from dialtrace.flows.logged import Callee, Symptom
from dialtrace.logs.prompts import CLIENTS, KUBECTL
from dialtrace.rules.logged.entries import client_of, is_after, on_one_clock
from dialtrace.rules.logged.logbook import Entry
from dialtrace.rules.logged.text_case import Dialled, Phase, TextCase

CONNECT_FAILURES = frozenset(
    {
        Symptom.TIMEOUT,
        Symptom.REFUSED,
        Symptom.NO_ROUTE,
        Symptom.NO_NETWORK,
        Symptom.BARRED,
        Symptom.NO_PORT,
        Symptom.CUT_OFF,
        Symptom.NO_CONNECTION,
    }
)
# Another program's success says nothing of these, which hang on the client's own settings.
OF_THE_CLIENT = frozenset(
    {Symptom.BAD_CERTIFICATE, Symptom.TLS_ERROR, Symptom.PROXY_DENIED, Symptom.PROXY_FAILED}
)


def mends(success: Entry, failure: Entry) -> bool:
    """Whether this success, at the same server, would show that failure to be over if it came later."""
    if success.symptom is Symptom.ACCEPTED and failure.symptom not in CONNECT_FAILURES:
        return False
    same_client = client_of(success) == client_of(failure)
    if failure.symptom in OF_THE_CLIENT:
        return same_client and success.comm == failure.comm
    if failure.callee is Callee.ETCD_PEER and success.callee is Callee.ETCD:
        return failure.symptom is Symptom.REFUSED  # it runs again, though it may still be cut off from one
    if failure.symptom is Symptom.REFUSED and not same_client:
        # A server that is down is down for all. But one host may be refused while another is let in.
        elsewhere = success.client_node and failure.client_node and success.client_node != failure.client_node
        return on_one_clock(success, failure) or not (elsewhere or success.last_us)
    return same_client or (on_one_clock(success, failure) and _is_nameless(success) and _is_nameless(failure))


def _is_nameless(entry: Entry) -> bool:
    return not (entry.client_node or entry.pod)


def tables_show_it_back(text: TextCase, dialled: Dialled, failure: Entry) -> bool:
    """Further down, kubectl works with the one API server that refused, or the refused kubelet is Ready."""
    if failure.symptom is not Symptom.REFUSED or failure.callee is not Callee.API:
        return False
    nodes = text.case.cluster.nodes
    masters = [node for node in nodes if node.control_plane]
    is_sole = len(masters) == 1 and (
        dialled.host in masters[0].internal_ips or masters[0].name == failure.client_node
    )
    ready = [
        node
        for node in nodes
        if node.ready and node.name == failure.client_node and failure.comm == "kubelet"
    ]
    listed = any(node.name in text.transcript.cited for node in [*ready, *(masters if is_sole else ())])
    results = text.successes.get(Dialled(Phase.CONNECT, None, None, Callee.API), [])
    return (
        listed
        and dialled.port == ports.API
        and any(e.comm == KUBECTL and is_after(e, failure) for e in results)
    )


def successes_for(text: TextCase, dialled: Dialled, callee: Callee, sample: Entry) -> list[Entry]:
    """Those that could bear on this client's failures here."""
    places = [dialled]
    if callee is Callee.ETCD_PEER:
        places.append(dialled._replace(port=2379))
    if dialled.phase is Phase.BACKEND:  # any server that comes up ends its backend's want of one
        places += (one for one in text.backends if (one.host or "").startswith(f"{dialled.host}/"))
    if dialled.phase is Phase.LOOKUP:
        places += text.by_name.get(dialled.host or "", [])
    elif sample.comm in CLIENTS and sample.server_ip:  # curl and nc fall back to a name's other family
        places += (
            one
            for one in text.by_name.get(sample.server_name or "", [])
            if one.port == dialled.port and (":" in (one.host or "")) != (":" in sample.server_ip)
        )
    found = [entry for place in places for entry in text.successes.get(place, [])]
    # "Successfully registered node" names no server, and speaks for its own program only.
    for entry in (
        text.successes.get(Dialled(Phase.CONNECT, None, None, callee), [])
        if dialled.host or dialled.phase is not Phase.CONNECT
        else ()
    ):
        both_by_hand = entry.comm == sample.comm == KUBECTL and not sample.pod
        may_be_one = sample.symptom is Symptom.REFUSED and _is_nameless(entry) and _is_nameless(sample)
        if (
            entry.comm == sample.comm and (client_of(entry) == client_of(sample) or may_be_one)
        ) or both_by_hand:
            found.append(entry)
    return found
