"""Faults of a server or the path to it, where more of the text narrows down a symptom."""

import re

from dialtrace.flows import ports
from dialtrace.flows.logged import Callee, Symptom
from dialtrace.logs.phrases import Topic
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import is_loopback
from dialtrace.rules.logged.causes.cause import Cause, Others, answers_at
from dialtrace.rules.logged.citations import cited, clients, party, remarked, server
from dialtrace.rules.logged.entries import only
from dialtrace.rules.logged.text_case import TextCase
from dialtrace.rules.logged.trouble import Trouble


def is_local(text: TextCase, trouble: Trouble) -> bool:
    """Whether a client on the server's own host has the trouble, so that no network is to blame."""
    node = text.nodes.get(trouble.host)
    on_it = any(
        e.client_ip == trouble.host or (node and e.client_node == node.name) for e in trouble.failures
    )
    return on_it or is_loopback(trouble.host) or trouble.host == "localhost"


_CHECK_HUNG = re.compile(r"Layer[67] timeout")


def balancer_no_backend(text: TextCase, trouble: Trouble, _: Others) -> Cause | None:
    if trouble.callee is not Callee.API or trouble.symptom is not Symptom.CLOSED:
        return None
    emptied = [entry for entry in text.entries if entry.symptom is Symptom.NO_BACKEND]
    local = trouble.dialled.port in ports.API_BALANCERS
    is_server = trouble.host in text.api_servers or trouble.host in text.nodes or is_loopback(trouble.host)
    if not (emptied or local) and (is_server or not trouble.host):
        return None
    behind = text.remarks.get(Topic.UPSTREAM, [])[-1:] if is_loopback(trouble.host) else []
    endpoint = quoted(behind[0].value) if behind else "SERVER:6443"
    return Cause(
        "balancer-no-backend",
        f"{server(text, trouble)} accepts {clients(trouble.failures)} and closes at once, as a balancer "
        f"with no backend does",
        party(text, trouble.host or only(entry.client_node for entry in emptied)),
        [
            "Ask each API server directly, and compare with the balancer's health check: curl -k "
            f"https://{endpoint}/readyz"
        ],
        [
            *cited([e for e in text.entries if e.symptom in (Symptom.NO_BACKEND, Symptom.BACKEND_DOWN)]),
            *(
                remarked(f"This is the agent's own balancer, which forwards to {endpoint}.", r)
                for r in behind
            ),
        ],
        stated=bool(emptied),
    )


def mtu_black_hole(text: TextCase, trouble: Trouble, _: Others) -> Cause | None:
    lost = [remark for remark in text.remarks.get(Topic.LARGE_PING_LOST, []) if remark.value == trouble.host]
    if not lost or trouble.symptom not in (
        Symptom.TLS_TIMEOUT,
        Symptom.NO_REPLY,
        Symptom.WENT_SILENT,
        Symptom.NO_CONNECTION,
    ):
        return None
    return Cause(
        "mtu-black-hole",
        f"Large packets between {clients(trouble.failures)} and {server(text, trouble)} vanish, while "
        f"small ones get through",
        party(text, trouble.host),
        [f"Find the largest size that passes, and lower the MTU to fit: tracepath {quoted(trouble.host)}"],
        [remarked("Large pings to it are lost, with no ICMP error.", lost[0])],
    )


def server_hung(text: TextCase, trouble: Trouble, _: Others) -> Cause | None:
    accepts = [entry for entry in trouble.successes if entry.symptom is Symptom.ACCEPTED]
    if trouble.symptom is Symptom.TLS_TIMEOUT:
        # The API server and its etcd are neighbours, so a hang is likelier than a path that drops.
        hung = is_local(text, trouble) or trouble.callee is Callee.ETCD
        # A balancer whose own check connects and then times out has seen the same.
        hung = hung or (
            any(e.symptom is Symptom.BACKEND_DOWN and _CHECK_HUNG.search(e.error) for e in text.entries)
            and trouble.host not in text.vips
        )
    elif trouble.symptom is Symptom.WENT_SILENT:
        hung = is_loopback(trouble.host) and trouble.callee is Callee.ETCD
    else:
        hung = (
            trouble.symptom is Symptom.NO_REPLY and bool(accepts) and len(accepts) == len(trouble.successes)
        )
    if not hung:
        return None
    return Cause(
        "server-hung",
        f"{server(text, trouble)} accepts {clients(trouble.failures)}, and then answers nothing",
        party(text, trouble.host),
        [
            "On its host, look for a process that is stopped, starved or waiting for its disk: top, vmstat "
            "1, dmesg"
        ],
        cited(accepts)[:1],
    )


def firewall_reject(text: TextCase, trouble: Trouble, _: Others) -> Cause | None:
    """A host that is shown to be up, and yet has "no route", is rejecting."""
    if trouble.symptom is Symptom.NO_ROUTE:
        told = [
            r
            for topic in (Topic.PROHIBITED, Topic.PINGED)
            for r in text.remarks.get(topic, [])
            if r.value == trouble.host
        ]
        signs = [
            *cited(answers_at(text, trouble.host.__eq__))[:1],
            *(remarked("It responds to ping.", r) for r in told[:1]),
        ]
    elif trouble.symptom is Symptom.REFUSED:
        hosts = {entry.client_node for entry in trouble.failures}
        signs = cited(
            [
                e
                for e in trouble.successes
                if e.first_us is None and e.client_node not in hosts | {None} and None not in hosts
            ]
        )
    else:
        return None
    if not signs or is_loopback(trouble.host):
        return None
    return Cause(
        "firewall-reject",
        f"A firewall rejects {clients(trouble.failures)} on the way to {server(text, trouble)}, though "
        f"that host is up",
        party(text, trouble.host),
        [
            f"On that host, look for a rule that rejects port {trouble.dialled.port}: nft list ruleset, "
            f"firewall-cmd --list-all"
        ],
        signs,
    )
