"""The faults that a symptom shows together with something else in the text. Each absorbs the plain one."""

import re
from collections.abc import Callable, Sequence

from dialtrace.cluster.ip import NODE_LOCAL_API, canonical
from dialtrace.flows import ports
from dialtrace.flows.logged import Callee, Symptom
from dialtrace.logs.phrases import Topic
from dialtrace.rules import wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import grouped, is_loopback
from dialtrace.rules.diagnosis import Evidence
from dialtrace.rules.evidence import inferred
from dialtrace.rules.faults import client_misconfigured
from dialtrace.rules.logged.logbook import Entry
from dialtrace.rules.logged.plain_causes import is_local
from dialtrace.rules.logged.survey import Step, Survey, only
from dialtrace.rules.logged.telling import Cause, cited, clients, from_table, party, remarked, server
from dialtrace.rules.logged.trouble import CONNECT_FAILURES, Course, Trouble, client_of
from dialtrace.text import printable

_UNANSWERED = frozenset(
    {Symptom.TIMEOUT, Symptom.NO_ROUTE, Symptom.NO_NETWORK, Symptom.NO_REPLY, Symptom.NO_CONNECTION}
)
_EXTENSIONS = (Callee.WEBHOOK, Callee.API_SERVICE)
_CHECK_HUNG = re.compile(r"Layer[67] timeout")
Others = Sequence[Trouble]  # all that lasts


def _answers_at(survey: Survey, test: Callable[[str], bool]) -> list[Entry]:
    return [
        e
        for at, own in survey.successes.items()
        if at.step is Step.CONNECT and at.host and test(at.host)
        for e in own
    ]


def _client_misconfigured(survey: Survey, trouble: Trouble, _: Others) -> Cause | None:
    address = "127.0.0.1" if trouble.host == "localhost" else trouble.host
    port = trouble.dialled.port or 80
    if trouble.callee is not Callee.API or trouble.symptom is not Symptom.REFUSED or not is_loopback(address):
        return None
    if port not in (client_misconfigured.FALLBACK_PORT, 80):  # Terraform's and Helm's libraries have no port
        return None
    summary = client_misconfigured.summary(clients(trouble.failures), port)
    return Cause(client_misconfigured.ID, summary, party(survey, address), client_misconfigured.NEXT_STEPS)


def _service_no_endpoints(survey: Survey, trouble: Trouble, _: Others) -> Cause | None:
    if trouble.callee not in _EXTENSIONS:
        return None
    cluster = survey.case.cluster
    service = survey.service(trouble.failures[0])
    named = next((e.subject for e in trouble.failures if e.subject), "") or ""
    namespace, name = (service.namespace, service.name) if service else named.rpartition("/")[::2]
    keys = {(namespace, name), ("default", name)}
    empty = not keys.isdisjoint(cluster.endpoints_listed) and not any(
        e.ready and (e.namespace, e.service) in keys for e in cluster.endpoints
    )
    stated = any(entry.symptom is Symptom.NO_ENDPOINTS for entry in trouble.failures)
    if not (stated or (empty and trouble.symptom in CONNECT_FAILURES | _UNANSWERED)):
        return None
    namespace = named.rpartition("/")[0] or namespace
    return Cause(
        "service-no-endpoints",
        f"Service {printable(f'{namespace}/{name}'.lstrip('/'))} has no ready endpoint, so the API "
        f"server's calls to it fail",
        party(survey, trouble.host),
        [
            f"See why its pods are not ready: kubectl {f'-n {quoted(namespace)}' if namespace else '-A'} "
            f"get pods,endpoints -o wide"
        ],
        [Evidence("Its list of endpoints is empty.")] * empty,
        stated=True,
    )


def _overlay_blocked(survey: Survey, trouble: Trouble, others: Others) -> Cause | None:
    def node_of(one: Trouble) -> str | None:
        pod = canonical(one.host) and one.symptom in _UNANSWERED and survey.case.names.pod_at(one.host)
        return pod.node if pod else None

    if (node := node_of(trouble)) is None or len(
        pods := {one.host for one in others if node_of(one) == node}
    ) < 2:
        return None
    own = {address for address, each in survey.nodes.items() if each.name == node}
    if not (answers := _answers_at(survey, own.__contains__)) and own.isdisjoint(survey.said(Topic.PINGED)):
        return None
    return Cause(
        "overlay-blocked",
        f"{len(pods)} pods on {printable(node)} cannot be reached, while the node itself answers",
        party(survey, node),
        [
            "Allow the overlay between the nodes: UDP 4789 or 8472 for VXLAN, UDP 6081 for Geneve, "
            "protocol 4 for IPIP."
        ],
        cited(answers)[:1],
    )


def _webhook_unreachable(survey: Survey, trouble: Trouble, _: Others) -> Cause | None:
    if trouble.callee not in _EXTENSIONS or trouble.symptom not in CONNECT_FAILURES | _UNANSWERED:
        return None
    return Cause(
        "webhook-unreachable",
        f"The API server cannot reach {server(survey, trouble)}",
        party(survey, trouble.host),
        [
            "Check that its pod listens on the Service's target port, and that firewalls and "
            "NetworkPolicies let the control-plane nodes reach it."
        ],
    )


def _etcd_partition(survey: Survey, trouble: Trouble, others: Others) -> Cause | None:
    """A member that loses every peer is probably the one that is cut off."""
    cut = [one for one in others if one.callee is Callee.ETCD_PEER and one.symptom in _UNANSWERED]
    if trouble not in cut:
        return None
    speakers = grouped(((one.host, e) for one in cut for e in one.failures), lambda pair: client_of(pair[1]))
    lonely = [own for own in speakers.values() if len({host for host, _ in own}) > 1]
    step = "Check the firewalls and routes for port 2380 between it and its peers, in both directions."
    if len(lonely) != 1:
        if trouble.symptom is Symptom.NO_ROUTE or (
            trouble.symptom is Symptom.NO_REPLY and not trouble.is_reported
        ):
            return None  # as likely a host that is down, or a member that hangs
        summary = (
            f"{server(survey, trouble)} is cut off from "
            f"{clients(trouble.failures).replace('a client', 'a peer')}"
        )
        return Cause(
            "etcd-partition",
            summary,
            party(survey, trouble.host),
            [step],
            [inferred("One member's log does not show which of the two is cut off.")],
        )
    lost, own = {host for host, _ in lonely[0]}, [entry for _, entry in lonely[0]]
    members = {
        at.host
        for at, entries in survey.by_dialled.items()
        if entries[0].callee in (Callee.ETCD, Callee.ETCD_PEER) and canonical(at.host or "")
    }
    masters = {
        address
        for node in survey.case.cluster.nodes
        if node.control_plane
        for address in node.internal_ips[:1]
    }
    member = (
        only({one.host for one in cut} - lost)
        or only(entry.client_ip for entry in own)
        or only((members | survey.etcd_members) - lost)
        or (lost <= masters and only(masters - lost))
        or only(entry.client_node or (entry.pod and entry.pod.removeprefix("etcd-")) for entry in own)
    )
    blamed = party(survey, member)
    who = f"The etcd member {wording.label(blamed[0])}" if blamed else "The etcd member that wrote this log"
    return Cause(
        "etcd-partition",
        f"{who} reaches none of its peers, {wording.listing(sorted(map(printable, lost)))}",
        blamed,
        [step],
    )


def _wrong_endpoint(survey: Survey, trouble: Trouble, _: Others) -> Cause | None:
    """An API server advertises an address that is no node's, and dials to it or its Service fail."""
    masters = [node for node in survey.case.cluster.nodes if node.control_plane and node.internal_ips]
    strays = survey.api_servers - set(survey.nodes) - survey.vips - NODE_LOCAL_API
    suspects = strays if trouble.host in survey.api_services else strays & {trouble.host}
    if (
        not masters
        or trouble.symptom not in CONNECT_FAILURES
        or not suspects
        or _answers_at(survey, suspects.__contains__)
    ):
        return None
    address = min(suspects)
    return Cause(
        "advertised-address-wrong",
        f"The kubernetes Service lists {address} as an API server, but no control-plane node has that "
        f"address, and {clients(trouble.failures)} cannot reach it",
        party(survey, address),
        ["Set kube-apiserver's --advertise-address to an address that the other nodes can reach."],
        [from_table(survey, f"The endpoints of default/kubernetes have {address}.", address)],
    )


def _shared_node_address(survey: Survey, trouble: Trouble, _: Others) -> Cause | None:
    if trouble.callee is not Callee.KUBELET:
        return None
    names = [printable(node.name) for node in survey.case.cluster.nodes if trouble.host in node.internal_ips]
    if len(names) < 2:
        return None
    return Cause(
        "advertised-address-wrong",
        f"{wording.listing(names)} all report {trouble.host} as their InternalIP, and their kubelets "
        f"cannot be reached there",
        party(survey, trouble.host),
        ["Give each kubelet its own address (--node-ip) and restart it."],
        [from_table(survey, f"{len(names)} Nodes have the InternalIP {trouble.host}.", trouble.host)],
    )


def _dns_wrong_address(survey: Survey, trouble: Trouble, _: Others) -> Cause | None:
    name, address = only(entry.server_name for entry in trouble.failures), trouble.host
    if (
        not name
        or not canonical(address)
        or trouble.callee is not Callee.API
        or trouble.symptom not in CONNECT_FAILURES
    ):
        return None
    if (
        trouble.successes
        or is_loopback(address)
        or address in {*survey.api_servers, *survey.api_services, *survey.vips, *survey.nodes}
    ):
        return None
    if any(held.address == address for listing in survey.transcript.listings for held in listing.addresses):
        return None
    answers = [
        e
        for e in _answers_at(survey, lambda host: host != address and not is_loopback(host))
        if e.callee is Callee.API
    ]
    masters = {ip for ip, node in survey.nodes.items() if node.control_plane}
    declared = survey.vips | (survey.addresses_of[name] - {address})
    real = declared or survey.api_servers | masters | {
        entry.server_ip for entry in answers if entry.server_ip
    }
    # Before several API servers there is usually a balancer that no object lists. One that refuses exists.
    if not real or (not declared and len(real) > 1 and trouble.symptom is Symptom.REFUSED):
        return None
    return Cause(
        "dns-wrong-address",
        f"{printable(name)} leads {clients(trouble.failures)} to {address}, which cannot be reached; the "
        f"API is at {wording.listing(sorted(real))}",
        party(survey, address),
        [
            f"Correct the record, or the line in /etc/hosts. See which it is with: getent hosts "
            f"{quoted(name)}; dig +short {quoted(name)}"
        ],
        [
            *cited(answers)[:1],
            inferred(
                f"{address} is no VIP, endpoint or node that the text shows. It could be a balancer that "
                f"is down."
            ),
        ],
    )


def _service_not_translated(survey: Survey, trouble: Trouble, _: Others) -> Cause | None:
    if trouble.host not in survey.api_services or trouble.symptom not in _UNANSWERED:
        return None
    pod_nodes = {pod.name: pod.node for pod in survey.case.cluster.pods}
    node = only(entry.client_node or pod_nodes.get(entry.pod or "") for entry in trouble.failures)
    broken = [
        pod
        for pod in survey.case.cluster.pods
        if pod.service_proxy and pod.ready is False and pod.node and node in (None, pod.node)
    ]
    direct = [
        entry
        for entry in _answers_at(
            survey, lambda host: host not in survey.api_services and not is_loopback(host)
        )
        if entry.callee is Callee.API and (entry.client_node or pod_nodes.get(entry.pod or "")) == node
    ]
    if not broken and not direct:
        return None
    node = node or only(pod.node for pod in broken)
    where = printable(node or "the client's node")
    return Cause(
        "service-not-translated",
        f"On {where}, the kubernetes Service's address {trouble.host} leads nowhere: its kube-proxy rules "
        f"seem to be missing",
        party(survey, node),
        [
            f"On {where}, read kube-proxy's log, and look for the rule: iptables-save -t nat | grep "
            f"{quoted(trouble.host)}"
        ],
        [*(Evidence(f"Pod {printable(pod.name)} is not ready.") for pod in broken[:1]), *cited(direct)[:1]],
    )


def _balancer_no_backend(survey: Survey, trouble: Trouble, _: Others) -> Cause | None:
    if trouble.callee is not Callee.API or trouble.symptom is not Symptom.CLOSED:
        return None
    emptied = [entry for entry in survey.entries if entry.symptom is Symptom.NO_BACKEND]
    local = trouble.dialled.port in ports.API_BALANCERS
    is_server = (
        trouble.host in survey.api_servers or trouble.host in survey.nodes or is_loopback(trouble.host)
    )
    if not (emptied or local) and (is_server or not trouble.host):
        return None
    return Cause(
        "balancer-no-backend",
        f"{server(survey, trouble)} accepts {clients(trouble.failures)} and closes at once, as a balancer "
        f"with no backend does",
        party(survey, trouble.host or only(entry.client_node for entry in emptied)),
        [
            "Ask each API server directly, and compare with the balancer's health check: curl -k "
            "https://SERVER:6443/readyz"
        ],
        cited([e for e in survey.entries if e.symptom in (Symptom.NO_BACKEND, Symptom.BACKEND_DOWN)]),
        stated=bool(emptied),
    )


def _mtu_black_hole(survey: Survey, trouble: Trouble, _: Others) -> Cause | None:
    lost = [
        remark for remark in survey.remarks.get(Topic.LARGE_PING_LOST, []) if remark.value == trouble.host
    ]
    if not lost or trouble.symptom not in (
        Symptom.TLS_TIMEOUT,
        Symptom.NO_REPLY,
        Symptom.WENT_SILENT,
        Symptom.NO_CONNECTION,
    ):
        return None
    return Cause(
        "mtu-black-hole",
        f"Large packets between {clients(trouble.failures)} and {server(survey, trouble)} vanish, while "
        f"small ones get through",
        party(survey, trouble.host),
        [f"Find the largest size that passes, and lower the MTU to fit: tracepath {quoted(trouble.host)}"],
        [remarked("Large pings to it are lost, with no ICMP error.", lost[0])],
    )


def _server_hung(survey: Survey, trouble: Trouble, _: Others) -> Cause | None:
    accepts = [entry for entry in trouble.successes if entry.symptom is Symptom.ACCEPTED]
    if trouble.symptom is Symptom.TLS_TIMEOUT:
        # The API server and its etcd are neighbours, so a hang is likelier than a path that drops.
        hung = is_local(survey, trouble) or trouble.callee is Callee.ETCD
        # A balancer whose own check connects and then times out has seen the same.
        hung = hung or (
            any(e.symptom is Symptom.BACKEND_DOWN and _CHECK_HUNG.search(e.error) for e in survey.entries)
            and trouble.host not in survey.vips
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
        f"{server(survey, trouble)} accepts {clients(trouble.failures)}, and then answers nothing",
        party(survey, trouble.host),
        [
            "On its host, look for a process that is stopped, starved or waiting for its disk: top, vmstat "
            "1, dmesg"
        ],
        cited(accepts)[:1],
    )


def _firewall_reject(survey: Survey, trouble: Trouble, _: Others) -> Cause | None:
    """A host that is shown to be up, and yet has "no route", is rejecting."""
    if trouble.symptom is Symptom.NO_ROUTE:
        told = [
            r
            for topic in (Topic.PROHIBITED, Topic.PINGED)
            for r in survey.remarks.get(topic, [])
            if r.value == trouble.host
        ]
        signs = [
            *cited(_answers_at(survey, trouble.host.__eq__))[:1],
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
        f"A firewall rejects {clients(trouble.failures)} on the way to {server(survey, trouble)}, though "
        f"that host is up",
        party(survey, trouble.host),
        [
            f"On that host, look for a rule that rejects port {trouble.dialled.port}: nft list ruleset, "
            f"firewall-cmd --list-all"
        ],
        signs,
    )


# The first that fits counts.
_CAUSES = (
    _client_misconfigured,
    _shared_node_address,
    _wrong_endpoint,
    _service_no_endpoints,
    _overlay_blocked,
    _mtu_black_hole,
    _webhook_unreachable,
    _etcd_partition,
    _dns_wrong_address,
    _service_not_translated,
    _balancer_no_backend,
    _server_hung,
    _firewall_reject,
)


def deeper_cause(survey: Survey, trouble: Trouble, others: Others) -> Cause | None:
    if trouble.dialled.step is not Step.CONNECT or trouble.course is Course.RECURRING:
        return None
    return next(filter(None, (cause(survey, trouble, others) for cause in _CAUSES)), None)
