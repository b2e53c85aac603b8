"""A client that found no kubeconfig dials client-go's fallback, where no API server listens."""

from collections.abc import Iterator

from dialtrace.flows.outcome import Outcome
from dialtrace.rules import wording
from dialtrace.rules.case import Case, grouped, in_order, is_loopback, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.diagnosis import Confidence
from dialtrace.rules.evidence import inferred, path_evidence
from dialtrace.rules.needs import connects
from dialtrace.text import counted

ID = "client-misconfigured"
OVERRIDES = ("listener-down", "client-gave-up")

FALLBACK_PORT = 8080
# Any web application may use that port, so a trace must show who dialled. Names are cut at 15 bytes.
_CLIENTS = frozenset(
    {"kubectl", "oc", "helm", "kubeadm", "kube-proxy", "kube-controller", "kube-scheduler", "k9s", "flux"}
)
NEXT_STEPS = (
    "As the same user, see which configuration it finds: kubectl config view --minify",
    "Set KUBECONFIG or copy the file to ~/.kube/config. sudo uses root's home and drops KUBECONFIG.",
)


def summary(client: str, port: int = FALLBACK_PORT) -> str:
    return (
        f"{client} found no kubeconfig, and dials its fallback, localhost:{port}; the cluster was never tried"
    )


def needs(case: Case) -> str | None:
    if not any(rollup.comm for rollup in case.rollups):
        return "a live trace, which names the client, or the client's own error"
    if case.info.ports is not None and FALLBACK_PORT not in case.info.ports:
        return f"a trace with port {FALLBACK_PORT} among its --ports"
    return connects(case)


def claims(case: Case) -> Iterator[Claim]:
    fallbacks = [server for server in case.by_port.get(FALLBACK_PORT, []) if is_loopback(server.address)]
    # `kubectl proxy --port 8080` makes it a real way to the API, and `localhost` is tried in both families.
    served = {s.node for server in fallbacks for s in server.connected}
    refused = [
        s
        for server in fallbacks
        for s in server.failed
        if s.outcome == Outcome.REFUSED and s.comm in _CLIENTS and s.node not in served
    ]
    for bad in grouped(in_order(refused), lambda s: s.node).values():
        programs = wording.listing(str(s.comm) for s in bad)
        yield claim(
            case,
            ID,
            f"{summary(programs)}: {counted(total(bad), 'connect')} refused",
            bad,
            evidence=[
                *path_evidence(case, bad),
                inferred("client-go dials that address when it has no configuration."),
            ],
            next_steps=NEXT_STEPS,
            confidence=Confidence.INFERRED,
        )
