"""Faults of the cluster's own plumbing: Services, the overlay, etcd's peers and konnectivity."""

from collections.abc import Iterator, Sequence

from dialtrace.cluster.ip import canonical
from dialtrace.flows.logged import Callee, Symptom
from dialtrace.logs.phrases import Topic
from dialtrace.logs.statements import host_of
from dialtrace.rules import wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import grouped, is_loopback
from dialtrace.rules.diagnosis import Evidence
from dialtrace.rules.evidence import inferred
from dialtrace.rules.faults import konnectivity_partial_mesh as mesh
from dialtrace.rules.logged.causes.cause import UNANSWERED, Cause, Others, answers_at
from dialtrace.rules.logged.citations import cited, clients, party, server
from dialtrace.rules.logged.entries import client_of, count, in_time, only
from dialtrace.rules.logged.logbook import Entry
from dialtrace.rules.logged.recovery import CONNECT_FAILURES
from dialtrace.rules.logged.text_case import TextCase
from dialtrace.rules.logged.trouble import Trouble, has_stopped, is_reported
from dialtrace.text import counted, duration, printable

Shown = tuple[Cause, Sequence[Entry]]


def partial_meshes(text: TextCase) -> Iterator[Shown]:
    starved = any(entry.symptom is Symptom.NO_AGENT for entry in text.entries)
    tunnels = [
        e
        for e in text.entries
        if e.callee is Callee.KONNECTIVITY and (e.worked or e.symptom is Symptom.DUPLICATE_SERVER)
    ]
    for own in grouped(tunnels, client_of).values():
        ordered = in_time(own)
        gained = max((index for index, entry in enumerate(ordered) if entry.worked), default=-1)
        redials = ordered[gained + 1 :]
        if count(redials) < mesh.LEAST_REDIALS or has_stopped(text, Callee.KONNECTIVITY, redials):
            continue
        last = next((entry for entry in reversed(redials) if entry.tunnels_wanted), redials[-1])
        held, wanted = last.tunnels_held or 0, last.tunnels_wanted or 0
        span_us = (redials[-1].last_us or 0) - (redials[0].first_us or redials[-1].last_us or 0)
        persists = count(redials) > mesh.START_UP_REDIALS or span_us > mesh.START_UP_US
        persists |= starved and is_reported(text, last)  # someone has waited for it, and it still fails
        # With no counts, the redials could be those of --sync-forever.
        if not persists or not (held < wanted if wanted else starved):
            continue
        host = last.server_ip or last.server_name or next(map(host_of, text.said(Topic.TUNNEL_HOST)), None)
        agent = clients(redials).replace("a client", "A konnectivity agent")
        holding = f"holds {held} of {wanted} tunnels" if wanted else "lacks a tunnel"
        cause = Cause(
            mesh.ID,
            f"{agent} {holding}: "
            f"{counted(count(redials), 'redial')}{f' over {duration(span_us)}' if span_us else ''} reached "
            f"only servers that it has",
            party(text, host),
            [
                f"Make whatever is at {quoted(host) if host else 'the address that agents dial'} balance "
                f"by round robin. For an OpenShift route: "
                "haproxy.router.openshift.io/balance=roundrobin"
            ],
            stated=bool(wanted),
        )
        yield cause, redials


_EXTENSIONS = (Callee.WEBHOOK, Callee.API_SERVICE)


def service_no_endpoints(text: TextCase, trouble: Trouble, _: Others) -> Cause | None:
    if trouble.callee not in _EXTENSIONS:
        return None
    cluster = text.case.cluster
    service = text.service(trouble.failures[0])
    named = next((e.subject for e in trouble.failures if e.subject), "") or ""
    namespace, name = (service.namespace, service.name) if service else named.rpartition("/")[::2]
    keys = {(namespace, name), ("default", name)}
    empty = not keys.isdisjoint(cluster.endpoints_listed) and not any(
        e.ready and (e.namespace, e.service) in keys for e in cluster.endpoints
    )
    stated = any(entry.symptom is Symptom.NO_ENDPOINTS for entry in trouble.failures)
    if not (stated or (empty and trouble.symptom in CONNECT_FAILURES | UNANSWERED)):
        return None
    namespace = named.rpartition("/")[0] or namespace
    return Cause(
        "service-no-endpoints",
        f"Service {printable(f'{namespace}/{name}'.lstrip('/'))} has no ready endpoint, so the API "
        f"server's calls to it fail",
        party(text, trouble.host),
        [
            f"See why its pods are not ready: kubectl {f'-n {quoted(namespace)}' if namespace else '-A'} "
            f"get pods,endpoints -o wide"
        ],
        [Evidence("Its list of endpoints is empty.")] * empty,
        stated=True,
    )


def overlay_blocked(text: TextCase, trouble: Trouble, others: Others) -> Cause | None:
    def node_of(one: Trouble) -> str | None:
        pod = canonical(one.host) and one.symptom in UNANSWERED and text.case.names.pod_at(one.host)
        return pod.node if pod else None

    if (node := node_of(trouble)) is None or len(
        pods := {one.host for one in others if node_of(one) == node}
    ) < 2:
        return None
    own = {address for address, each in text.nodes.items() if each.name == node}
    if not (answers := answers_at(text, own.__contains__)) and own.isdisjoint(text.said(Topic.PINGED)):
        return None
    return Cause(
        "overlay-blocked",
        f"{len(pods)} pods on {printable(node)} cannot be reached, while the node itself answers",
        party(text, node),
        [
            "Allow the overlay between the nodes: UDP 4789 or 8472 for VXLAN, UDP 6081 for Geneve, "
            "protocol 4 for IPIP."
        ],
        cited(answers)[:1],
    )


def webhook_unreachable(text: TextCase, trouble: Trouble, _: Others) -> Cause | None:
    if trouble.callee not in _EXTENSIONS or trouble.symptom not in CONNECT_FAILURES | UNANSWERED:
        return None
    return Cause(
        "webhook-unreachable",
        f"The API server cannot reach {server(text, trouble)}",
        party(text, trouble.host),
        [
            "Check that its pod listens on the Service's target port, and that firewalls and "
            "NetworkPolicies let the control-plane nodes reach it."
        ],
    )


def etcd_partition(text: TextCase, trouble: Trouble, others: Others) -> Cause | None:
    """A member that loses every peer is probably the one that is cut off."""
    cut = [one for one in others if one.callee is Callee.ETCD_PEER and one.symptom in UNANSWERED]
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
            f"{server(text, trouble)} is cut off from "
            f"{clients(trouble.failures).replace('a client', 'a peer')}"
        )
        return Cause(
            "etcd-partition",
            summary,
            party(text, trouble.host),
            [step],
            [inferred("One member's log does not show which of the two is cut off.")],
        )
    lost, own = {host for host, _ in lonely[0]}, [entry for _, entry in lonely[0]]
    members = {
        at.host
        for at, entries in text.by_dialled.items()
        if entries[0].callee in (Callee.ETCD, Callee.ETCD_PEER) and canonical(at.host or "")
    }
    masters = {
        address for node in text.case.cluster.nodes if node.control_plane for address in node.internal_ips[:1]
    }
    member = (
        only({one.host for one in cut} - lost)
        or only(entry.client_ip for entry in own)
        or only((members | text.etcd_members) - lost)
        or (lost <= masters and only(masters - lost))
        or only(entry.client_node or (entry.pod and entry.pod.removeprefix("etcd-")) for entry in own)
    )
    blamed = party(text, member)
    who = f"The etcd member {wording.label(blamed[0])}" if blamed else "The etcd member that wrote this log"
    return Cause(
        "etcd-partition",
        f"{who} reaches none of its peers, {wording.listing(sorted(map(printable, lost)))}",
        blamed,
        [step],
    )


def service_not_translated(text: TextCase, trouble: Trouble, _: Others) -> Cause | None:
    if trouble.host not in text.api_services or trouble.symptom not in UNANSWERED:
        return None
    pod_nodes = {pod.name: pod.node for pod in text.case.cluster.pods}
    node = only(entry.client_node or pod_nodes.get(entry.pod or "") for entry in trouble.failures)
    broken = [
        pod
        for pod in text.case.cluster.pods
        if pod.service_proxy and pod.ready is False and pod.node and node in (None, pod.node)
    ]
    direct = [
        entry
        for entry in answers_at(text, lambda host: host not in text.api_services and not is_loopback(host))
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
        party(text, node),
        [
            f"On {where}, read kube-proxy's log, and look for the rule: iptables-save -t nat | grep "
            f"{quoted(trouble.host)}"
        ],
        [*(Evidence(f"Pod {printable(pod.name)} is not ready.") for pod in broken[:1]), *cited(direct)[:1]],
    )
