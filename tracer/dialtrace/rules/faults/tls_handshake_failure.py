"""TCP connects, and the ClientHello draws a fatal alert, a reset or silence."""

from collections.abc import Iterator

from dialtrace.rules import wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import SECOND_US, Case, Server, grouped, total
from dialtrace.rules.claims import Claim, claim, dismissal
from dialtrace.rules.comparison import related
from dialtrace.rules.diagnosis import Evidence
from dialtrace.rules.evidence import MOST_PATHS_TOLD, period, seen
from dialtrace.rules.history import ENOUGH, History, enough_answers, rows_after
from dialtrace.rules.lookalikes import passes_on
from dialtrace.rules.needs import connects
from dialtrace.rules.replies import Reply
from dialtrace.rules.rollups import Rollup
from dialtrace.rules.symptoms import cut_short_by
from dialtrace.text import counted, endpoint, printable

ID = "tls-handshake-failure"
OVERRIDES: tuple[str, ...] = ()

# Each restart of a server cuts a handshake or two short. A fault takes a good share of them.
LEAST_SHARE = 0.1
# Through a balancer, a rolling restart cuts some short once for each server.
CUT_SHORT_EPISODES = 5


def needs(case: Case) -> str | None:
    return (
        connects(case)
        if any(s.spoke_tls for s in case.rollups)
        else "a trace with TLS handshakes in it (tcpdump -s 256)"
    )


def _how(rollup: Rollup) -> str:
    if rollup.reply == Reply.ALERT and rollup.tls_alert:
        sender = "the client's " if rollup.tls_alert_side == "client" else "the "
        named = f"{sender}alert {printable(rollup.tls_alert)}"
        return "a fatal alert" if rollup.tls_alert == "unknown" else named
    if rollup.reply == Reply.NOT_TLS:
        return "an answer that is not TLS"
    return "a close or reset" if rollup.reply == Reply.CLOSED else "silence"


def _failing(case: Case, server: Server, failed: list[Rollup]) -> list[Rollup]:
    served = [s for s in server.connected if s.reply == Reply.SERVED]
    history = History(case, failed, served)
    if run := history.lasting(enough_answers):
        return run
    least = ENOUGH if any(s.reply == Reply.ALERT for s in failed) else CUT_SHORT_EPISODES
    if history.bursts >= least and history.share >= LEAST_SHARE and not history.has_stopped():
        return failed
    # Behind one address, each name has a server and a certificate of its own.
    by_name = grouped(failed, lambda s: s.sni)
    return [
        s
        for name, own in by_name.items()
        if name
        for s in History(case, own, [good for good in served if good.sni == name]).lasting(enough_answers)
    ]


def _claim(case: Case, bad: list[Rollup], in_front: list[Rollup]) -> Claim:
    kinds = grouped(bad, _how)
    affected = {(s.client_ip, s.sni) for s in bad}
    served = [
        s
        for server in grouped(bad, case.server_of)
        for s in server.connected
        if s.reply == Reply.SERVED and (s.client_ip, s.sni) in affected
    ]
    evidence: list[Evidence] = [
        seen(f"{counted(total(own), 'handshake')} ended in {how}, {period(own)}.", own)
        for how, own in list(kinds.items())[:MOST_PATHS_TOLD]
    ]
    first = bad[0]
    if names := wording.listing(printable(s.sni) for s in bad if s.sni):
        evidence.append(Evidence(f"The clients asked for {names}."))
    address = quoted(endpoint(first.server_ip, first.server_port))
    return claim(
        case,
        ID,
        f"TCP connects to {wording.servers(case, bad)} but TLS fails: "
        f"{wording.out_of(total(bad), total(bad) + rows_after(served, first.first_us), 'handshake')} "
        f"from {wording.clients(case, bad)} ended in {wording.listing(kinds)}",
        bad,
        evidence=evidence,
        covers=in_front,
        next_steps=[
            f"Try it from the client's node: openssl s_client -connect {address} (add -servername for a "
            "route).",
            "Read the server's log for the reason: versions, ciphers, the name, or an expired certificate."
            if any(s.reply == Reply.ALERT for s in bad)
            else "Something speaks plain text there; if it is a balancer, have it pass TCP through."
            if first.reply == Reply.NOT_TLS
            else "If a proxy listens there, check that it has a live backend; otherwise the server is hung, "
            "or a firewall inspects TLS.",
        ],
    )


def _hello_checks(server: Server, failed: list[Rollup]) -> list[Rollup]:
    """haproxy's ssl-hello-chk sends an SSLv3 hello of its own, and takes the alert for a sign of life."""
    proxies = {s.client_ip for s in server.connected if s.front_ip and s.reply == Reply.SERVED}
    return [s for s in failed if not s.front_ip and s.reply == Reply.ALERT and s.client_ip in proxies]


def claims(case: Case) -> Iterator[Claim]:
    failures = case.unclaimed(
        s for s in case.rollups if s.spoke_tls and case.unserved(s) and s.reply != Reply.DROPPED
    )
    if not failures:
        return
    # A proxy passes its backend's failure on: blame the backend, whose leg is here too.
    legs = {(s.front_ip, s.server_ip) for s in failures}
    passed_on = {s for s in failures if (s.server_ip, s.relayed_to) in legs}
    passed_on.update(s for victims in cut_short_by(case).values() for s in victims)
    # Other rules' trouble counts too: a black hole behind a proxy is silence in front of it.
    troubled = [s for s in case.rollups if s.hole_side or s.stall_side or case.unserved(s)]
    faults: list[Rollup] = []
    for server, own in grouped(failures, case.server_of).items():
        checks = set(_hello_checks(server, own))
        yield dismissal(checks)
        failed = [s for s in own if s not in checks and s not in passed_on]
        if failed and passes_on(case, failed, troubled):
            passed_on.update(failed)
        elif failed:
            faults += _failing(case, server, failed)
    for bad in related(faults):
        began_us = bad[0].first_us - SECOND_US
        yield _claim(case, bad, [s for s in passed_on if s.active_us >= began_us])
