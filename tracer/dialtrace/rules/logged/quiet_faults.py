"""Faults that text can show with no failed connect."""

from collections.abc import Iterator, Sequence

from dialtrace.cluster.ip import NODE_LOCAL_API, is_on_every_node
from dialtrace.flows.logged import Callee, Symptom
from dialtrace.logs.phrases import Topic
from dialtrace.logs.statements import host_of
from dialtrace.logs.transcript import AddressListing
from dialtrace.rules import wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import grouped
from dialtrace.rules.diagnosis import Evidence
from dialtrace.rules.faults import konnectivity_partial_mesh as mesh
from dialtrace.rules.logged.logbook import Entry
from dialtrace.rules.logged.survey import Survey
from dialtrace.rules.logged.telling import Cause, clients, from_table, party, remarked
from dialtrace.rules.logged.trouble import client_of, count, has_stopped, in_time, is_reported
from dialtrace.text import counted, duration, printable

Shown = tuple[Cause, Sequence[Entry]]


def quiet_faults(survey: Survey) -> Iterator[Shown]:
    yield from ((cause, ()) for cause in (*_missing_addresses(survey), *_duplicate_vips(survey)))
    yield from _partial_meshes(survey)


def _lacks(listing: AddressListing, address: str) -> bool:
    """`ip -4 a` says nothing about IPv6."""
    own = [held.address for held in listing.addresses if not is_on_every_node(held.address)]
    return listing.whole and address not in own and any((":" in each) == (":" in address) for each in own)


def _missing_addresses(survey: Survey) -> Iterator[Cause]:
    nodes = survey.case.cluster.nodes
    listings = {listing.host: listing for listing in survey.transcript.listings if listing.whole}
    worked = {at.host for at in survey.successes}  # behind NAT, an address on no NIC does work
    advertised = [
        (node.name, ip, "its InternalIP", "the kubelet (--node-ip)")
        for node in nodes
        for ip in node.internal_ips
    ]
    masters = [node.name for node in nodes if node.control_plane]
    if not nodes:  # where an API server was seen to answer
        answering = {at.host for at, own in survey.successes.items() if own[0].callee is Callee.API}
        masters = [
            host
            for host, one in listings.items()
            if host and any(a.address in answering for a in one.addresses if not is_on_every_node(a.address))
        ]
    if len(masters) == len(survey.api_servers) == 1:
        strays = survey.api_servers - NODE_LOCAL_API - set(survey.nodes)
        advertised += [
            (masters[0], ip, "the kubernetes Service's endpoint", "kube-apiserver (--advertise-address)")
            for ip in strays
        ]
    for name, address, field, setting in advertised:
        listing = listings.get(name)
        if listing is None or not _lacks(listing, address) or address in worked | survey.vips:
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
            party(survey, address),
            [f"Give {setting} on {printable(name)} an address that the host has, and restart it."],
            [
                from_table(survey, f"{printable(name)} advertises {address}.", address),
                Evidence(
                    f"All of its addresses are {wording.listing(own, 4)}.",
                    origin=listing.origin,
                    lines=(listing.line,),
                ),
            ],
            stated=True,
        )


def _duplicate_vips(survey: Survey) -> Iterator[Cause]:
    step = (
        "Let the holders hear each other's VRRP (protocol 112), and check that they share one "
        "virtual_router_id."
    )
    for vip in sorted(survey.vips):
        holders = {
            one.host: one
            for one in survey.transcript.listings
            if one.host and any(a.address == vip and a.interface != "lo" for a in one.addresses)
        }
        # A listing in which one of them lacks it shows a failover between the pastes.
        if len(holders) > 1 and not any(
            one.host in holders and all(a.address != vip for a in one.addresses)
            for one in survey.transcript.listings
        ):
            evidence = [
                Evidence(f"{printable(host)} has it.", origin=one.origin, lines=(one.line,))
                for host, one in holders.items()
            ]
            yield Cause(
                "duplicate-vip",
                f"{wording.listing(map(printable, holders))} both hold the VIP {vip}",
                party(survey, vip),
                [step],
                evidence,
            )
    for address, replies in grouped(
        survey.remarks.get(Topic.MAC, []), lambda r: host_of(r.value.partition(" ")[0])
    ).items():
        if len({reply.value.lower() for reply in replies}) > 1:
            evidence = [
                remarked(f"{printable(reply.value[-17:])} answers for it.", reply) for reply in replies[:4]
            ]
            yield Cause(
                "duplicate-vip",
                f"{len(replies)} MAC addresses answer for {printable(address)}",
                party(survey, address),
                [step],
                evidence,
                stated=True,
            )


def _partial_meshes(survey: Survey) -> Iterator[Shown]:
    starved = any(entry.symptom is Symptom.NO_AGENT for entry in survey.entries)
    tunnels = [
        e
        for e in survey.entries
        if e.callee is Callee.KONNECTIVITY and (e.worked or e.symptom is Symptom.DUPLICATE_SERVER)
    ]
    for own in grouped(tunnels, client_of).values():
        ordered = in_time(own)
        gained = max((index for index, entry in enumerate(ordered) if entry.worked), default=-1)
        redials = ordered[gained + 1 :]
        if count(redials) < mesh.LEAST_REDIALS or has_stopped(survey, Callee.KONNECTIVITY, redials):
            continue
        last = next((entry for entry in reversed(redials) if entry.tunnels_wanted), redials[-1])
        held, wanted = last.tunnels_held or 0, last.tunnels_wanted or 0
        span_us = (redials[-1].last_us or 0) - (redials[0].first_us or redials[-1].last_us or 0)
        persists = count(redials) > mesh.START_UP_REDIALS or span_us > mesh.START_UP_US
        persists |= starved and is_reported(survey, last)  # someone has waited for it, and it still fails
        # With no counts, the redials could be those of --sync-forever.
        if not persists or not (held < wanted if wanted else starved):
            continue
        host = last.server_ip or last.server_name or next(map(host_of, survey.said(Topic.TUNNEL_HOST)), None)
        agent = clients(redials).replace("a client", "A konnectivity agent")
        holding = f"holds {held} of {wanted} tunnels" if wanted else "lacks a tunnel"
        cause = Cause(
            mesh.ID,
            f"{agent} {holding}: "
            f"{counted(count(redials), 'redial')}{f' over {duration(span_us)}' if span_us else ''} reached "
            f"only servers that it has",
            party(survey, host),
            [
                f"Make whatever is at {quoted(host) if host else 'the address that agents dial'} balance "
                f"by round robin. For an OpenShift route: "
                "haproxy.router.openshift.io/balance=roundrobin"
            ],
            stated=bool(wanted),
        )
        yield cause, redials
