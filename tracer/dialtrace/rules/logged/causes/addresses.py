"""Faults in which the address itself is wrong."""

from collections.abc import Iterator

from dialtrace.cluster.ip import NODE_LOCAL_API, canonical, is_on_every_node
from dialtrace.flows.logged import Callee, Symptom
from dialtrace.logs.phrases import Topic
from dialtrace.logs.statements import host_of
from dialtrace.logs.transcript import AddressListing
from dialtrace.rules import wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import grouped, is_loopback
from dialtrace.rules.diagnosis import Evidence
from dialtrace.rules.evidence import inferred
from dialtrace.rules.faults import client_misconfigured
from dialtrace.rules.logged.causes.cause import Cause, Others, answers_at
from dialtrace.rules.logged.citations import cited, clients, from_table, party, remarked
from dialtrace.rules.logged.entries import only
from dialtrace.rules.logged.recovery import CONNECT_FAILURES
from dialtrace.rules.logged.text_case import TextCase
from dialtrace.rules.logged.trouble import Trouble
from dialtrace.text import printable


def _lacks(listing: AddressListing, address: str) -> bool:
    """`ip -4 a` says nothing about IPv6."""
    own = [held.address for held in listing.addresses if not is_on_every_node(held.address)]
    return listing.whole and address not in own and any((":" in each) == (":" in address) for each in own)


def missing_addresses(text: TextCase) -> Iterator[Cause]:
    nodes = text.case.cluster.nodes
    listings = {listing.host: listing for listing in text.transcript.listings if listing.whole}
    worked = {at.host for at in text.successes}  # behind NAT, an address on no NIC does work
    advertised = [
        (node.name, ip, "its InternalIP", "the kubelet (--node-ip)")
        for node in nodes
        for ip in node.internal_ips
    ]
    masters = [node.name for node in nodes if node.control_plane]
    if not nodes:  # where an API server was seen to answer
        answering = {at.host for at, own in text.successes.items() if own[0].callee is Callee.API}
        masters = [
            host
            for host, one in listings.items()
            if host and any(a.address in answering for a in one.addresses if not is_on_every_node(a.address))
        ]
    if len(masters) == len(text.api_servers) == 1:
        strays = text.api_servers - NODE_LOCAL_API - set(text.nodes)
        advertised += [
            (masters[0], ip, "the kubernetes Service's endpoint", "kube-apiserver (--advertise-address)")
            for ip in strays
        ]
    for name, address, field, setting in advertised:
        listing = listings.get(name)
        if listing is None or not _lacks(listing, address) or address in worked | text.vips:
            continue
        own = [
            a.address
            for a in listing.addresses
            if not is_on_every_node(a.address) and (":" in a.address) == (":" in address)
        ]
        yield Cause(
            "advertised-address-wrong",
            f"{printable(name)} gives {address} as {field}, but the host does not have that address; it "
            f"has {own[0]}",
            party(text, address),
            [f"Give {setting} on {printable(name)} an address that the host has, and restart it."],
            [
                from_table(text, f"{printable(name)} advertises {address}.", address),
                Evidence(
                    f"All of its addresses are {wording.listing(own, 4)}.",
                    origin=listing.origin,
                    lines=(listing.line,),
                ),
            ],
            stated=True,
        )


def duplicate_vips(text: TextCase) -> Iterator[Cause]:
    step = (
        "Let the holders hear each other's VRRP (protocol 112), and check that they share one "
        "virtual_router_id."
    )
    for vip in sorted(text.vips):
        holders = {
            one.host: one
            for one in text.transcript.listings
            if one.host and any(a.address == vip and a.interface != "lo" for a in one.addresses)
        }
        # A listing in which one of them lacks it shows a failover between the pastes.
        if len(holders) > 1 and not any(
            one.host in holders and all(a.address != vip for a in one.addresses)
            for one in text.transcript.listings
        ):
            evidence = [
                Evidence(f"{printable(host)} has it.", origin=one.origin, lines=(one.line,))
                for host, one in holders.items()
            ]
            yield Cause(
                "duplicate-vip",
                f"{wording.listing(map(printable, holders))} both hold the VIP {vip}",
                party(text, vip),
                [step],
                evidence,
            )
    for address, replies in grouped(
        text.remarks.get(Topic.MAC, []), lambda r: host_of(r.value.partition(" ")[0])
    ).items():
        if len({reply.value.lower() for reply in replies}) > 1:
            evidence = [
                remarked(f"{printable(reply.value[-17:])} answers for it.", reply) for reply in replies[:4]
            ]
            yield Cause(
                "duplicate-vip",
                f"{len(replies)} MAC addresses answer for {printable(address)}",
                party(text, address),
                [step],
                evidence,
                stated=True,
            )


def no_kubeconfig(text: TextCase, trouble: Trouble, _: Others) -> Cause | None:
    address = "127.0.0.1" if trouble.host == "localhost" else trouble.host
    port = trouble.dialled.port or 80
    if trouble.callee is not Callee.API or trouble.symptom is not Symptom.REFUSED or not is_loopback(address):
        return None
    if port not in (client_misconfigured.FALLBACK_PORT, 80):  # Terraform's and Helm's libraries have no port
        return None
    summary = client_misconfigured.summary(clients(trouble.failures), port)
    return Cause(client_misconfigured.ID, summary, party(text, address), client_misconfigured.NEXT_STEPS)


def wrong_endpoint(text: TextCase, trouble: Trouble, _: Others) -> Cause | None:
    """An API server advertises an address that is no node's, and dials to it or its Service fail."""
    masters = [node for node in text.case.cluster.nodes if node.control_plane and node.internal_ips]
    strays = text.api_servers - set(text.nodes) - text.vips - NODE_LOCAL_API
    suspects = strays if trouble.host in text.api_services else strays & {trouble.host}
    if (
        not masters
        or trouble.symptom not in CONNECT_FAILURES
        or not suspects
        or answers_at(text, suspects.__contains__)
    ):
        return None
    address = min(suspects)
    return Cause(
        "advertised-address-wrong",
        f"The kubernetes Service lists {address} as an API server, but no control-plane node has that "
        f"address, and {clients(trouble.failures)} cannot reach it",
        party(text, address),
        ["Set kube-apiserver's --advertise-address to an address that the other nodes can reach."],
        [from_table(text, f"The endpoints of default/kubernetes have {address}.", address)],
    )


def shared_node_address(text: TextCase, trouble: Trouble, _: Others) -> Cause | None:
    if trouble.callee is not Callee.KUBELET:
        return None
    names = [printable(node.name) for node in text.case.cluster.nodes if trouble.host in node.internal_ips]
    if len(names) < 2:
        return None
    return Cause(
        "advertised-address-wrong",
        f"{wording.listing(names)} all report {trouble.host} as their InternalIP, and their kubelets "
        f"cannot be reached there",
        party(text, trouble.host),
        ["Give each kubelet its own address (--node-ip) and restart it."],
        [from_table(text, f"{len(names)} Nodes have the InternalIP {trouble.host}.", trouble.host)],
    )


def dns_wrong_address(text: TextCase, trouble: Trouble, _: Others) -> Cause | None:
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
        or address in {*text.api_servers, *text.api_services, *text.vips, *text.nodes}
    ):
        return None
    if any(held.address == address for listing in text.transcript.listings for held in listing.addresses):
        return None
    answers = [
        e
        for e in answers_at(text, lambda host: host != address and not is_loopback(host))
        if e.callee is Callee.API
    ]
    masters = {ip for ip, node in text.nodes.items() if node.control_plane}
    declared = text.vips | (text.addresses_of[name] - {address})
    real = declared or text.api_servers | masters | {entry.server_ip for entry in answers if entry.server_ip}
    # Before several API servers there is usually a balancer that no object lists. One that refuses exists.
    if not real or (not declared and len(real) > 1 and trouble.symptom is Symptom.REFUSED):
        return None
    return Cause(
        "dns-wrong-address",
        f"{printable(name)} leads {clients(trouble.failures)} to {address}, which cannot be reached; the "
        f"API is at {wording.listing(sorted(real))}",
        party(text, address),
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
