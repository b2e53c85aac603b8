"""Again and again, one side answers the other's certificate with an alert."""

from collections.abc import Iterator

from dialtrace.flows.checked import COMM, MARK_SNI, CheckStage
from dialtrace.rules import sessions, wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import SECOND_US, Case, Server, grouped, in_order, total
from dialtrace.rules.claims import Claim, claim, dismissal
from dialtrace.rules.comparison import related
from dialtrace.rules.diagnosis import Confidence, Evidence, Severity
from dialtrace.rules.evidence import MOST_PATHS_TOLD, inferred, period, seen
from dialtrace.rules.history import ENOUGH, enough_answers
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, endpoint, printable, utc

ID = "certificate-rejected"
OVERRIDES = (
    "server-not-ready",
    "tls-handshake-failure",
)

PERHAPS_A_CLOSE = "encrypted_or_close"
ENCRYPTED = ("encrypted", PERHAPS_A_CLOSE)
# RFC 8446, 6.2. Go answers a signature that it cannot verify with decrypt_error.
ABOUT_A_CERTIFICATE = frozenset(
    {
        *("bad_certificate", "unsupported_certificate", "certificate_revoked", "certificate_expired"),
        *("certificate_unknown", "certificate_required", "no_certificate", "unknown_ca", "decrypt_error"),
    }
)


def needs(case: Case) -> str | None:
    if missing := sessions.lacks_payload(case):
        return missing
    spoke = sessions.any_judged(case, (s for s in case.rollups if s.spoke_tls))
    return None if spoke else "a trace with TLS handshakes in it (tcpdump -s 256)"


def _expired(rollup: Rollup) -> int | None:
    """When, if that is why `check` failed it."""
    return rollup.certificate_expiry if rollup.failed_stage == CheckStage.TLS else None


def _is_rejection(rollup: Rollup) -> bool:
    if rollup.tls_alert == "unknown":  # its code was cut off, but a client has little else to object to
        return rollup.tls_alert_side == "client" and rollup.answered_us is not None
    return rollup.tls_alert in ENCRYPTED or rollup.tls_alert in ABOUT_A_CERTIFICATE or bool(_expired(rollup))


def _goodbyes(case: Case, rejections: list[Rollup]) -> Iterator[Rollup]:
    """Go dials several connections at once and closes the spare ones. A rejected client goes on failing."""
    doubtful = (s for s in rejections if s.tls_alert == PERHAPS_A_CLOSE)
    strays = (s for s in doubtful if s.rows < ENOUGH or s.last_us - s.first_us < SECOND_US)
    for server, own in grouped(strays, case.server_of).items():
        accepted = {s.client_ip for s in sessions.served(server.connected)}
        yield from (s for s in own if s.client_ip in accepted)


def _told(case: Case, own: list[Rollup]) -> Evidence:
    first = own[0]
    if expiry_us := _expired(first):
        return seen(f"The certificate of {wording.server(case, first)} expired at {utc(expiry_us)}.", own)
    whose = "server" if first.tls_alert_side == "client" else "client"
    unnamed = dict.fromkeys(ENCRYPTED, "one encrypted record of an alert's size") | {
        "unknown": "a fatal alert"
    }
    what = unnamed.get(first.tls_alert or "", f"the alert {printable(first.tls_alert or '')}")
    return seen(
        f"In {counted(total(own), 'handshake')} with {wording.server(case, first)}, the {whose}'s "
        f"certificate drew {what}, {period(own)}.",
        own,
    )


def _claim(case: Case, bad: list[Rollup], behind: list[Rollup], severity: Severity) -> Claim:
    first, clients, servers = bad[0], wording.clients(case, bad), wording.servers(case, bad)
    by_client = first.tls_alert_side == "client"
    if _expired(first):
        what = f"The certificate of {servers} has expired"
    elif by_client:
        what = f"The certificate of {servers} is rejected by {clients}"
    else:
        what = f"The client certificate of {clients} is rejected by {servers}"
    name = f" -servername {quoted(first.sni)}" if first.sni and first.sni != MARK_SNI else ""
    kinds = grouped(bad, lambda s: (s.server_ip, s.tls_alert, s.tls_alert_side))
    hidden = all(s.tls_alert in ENCRYPTED for s in bad)
    return claim(
        case,
        ID,
        f"{what}: {counted(total(bad), 'handshake')} failed"
        + "; later ones worked" * (severity is Severity.NOTE),
        bad,
        evidence=[
            *(_told(case, own) for own in list(kinds.values())[:MOST_PATHS_TOLD]),
            *[inferred("TLS 1.3 hides which alert it is, but at that point it is no ordinary close.")]
            * hidden,
        ],
        next_steps=[
            f"See the certificate's dates, names and issuer: openssl s_client -connect "
            f"{quoted(endpoint(first.server_ip, first.server_port))}{name} </dev/null | openssl x509 "
            "-noout -text",
            "Compare them with the address that is dialled, the client's CA and its clock. The "
            "client's log has the reason, after 'x509:'.",
        ]
        if by_client or _expired(first)
        else [
            "Check the dates and issuer of the client's certificate against the server's client CA and "
            "clock. The server's log has the reason.",
            "With kubeadm: kubeadm certs check-expiration",
        ],
        severity=severity,
        confidence=Confidence.INFERRED if hidden else Confidence.OBSERVED,
        covers=behind,
    )


def claims(case: Case) -> Iterator[Claim]:
    if sessions.lacks_payload(case):
        return
    rejections = list(filter(_is_rejection, case.rollups))
    # `check` has no certificate to show, and expects to be told so.
    harmless = {
        s for s in rejections if s.tls_alert_side == "server" and (s.comm == COMM or s.sni == MARK_SNI)
    }
    harmless.update(_goodbyes(case, rejections))
    if harmless:
        yield dismissal(in_order(harmless))
    rejected = [s for s in sessions.judged(case, rejections) if s not in harmless]
    by_server = grouped(rejected, case.server_of)
    echoes: dict[Rollup, Server] = {}  # the other leg through a proxy, and where the cause is
    for server, own in by_server.items():
        if not (behind := sessions.legs_behind(case, own, rejected)):
            continue
        clients, backends = {s.client_ip for s in own}, {s.server_ip for s in behind}
        spared = any(
            s.client_ip in clients and s.relayed_to not in (None, *backends)
            for s in sessions.served(server.connected)
        )
        echoes |= dict.fromkeys(own, case.server_of(behind[0])) if spared else dict.fromkeys(behind, server)
    faults: list[Rollup] = []
    for server, own in by_server.items():
        bad, good = [s for s in own if s not in echoes], sessions.served(server.connected)
        if bad and (any(map(_expired, bad)) or sessions.goes_on(case, bad, good)):
            faults += bad
        elif bad and good and enough_answers(bad):
            yield _claim(case, bad, [], Severity.NOTE)
    for bad in related(faults):
        blamed = set(map(case.server_of, bad))
        yield _claim(case, bad, [s for s, cause in echoes.items() if cause in blamed], Severity.FAULT)
