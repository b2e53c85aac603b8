"""API servers cannot connect to an admission webhook or an aggregated API."""

from collections.abc import Iterator, Sequence

from dialtrace.cluster.model import Role
from dialtrace.flows.outcome import Outcome
from dialtrace.rules import wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import SECOND_US, Case, final_destination, grouped, in_order, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.comparison import scope_of, tally
from dialtrace.rules.control_plane import may_be_api_server
from dialtrace.rules.diagnosis import Evidence, Severity
from dialtrace.rules.evidence import path_evidence, period, seen
from dialtrace.rules.extensions import Extension, became_ready_after, extension_of, needs_extensions
from dialtrace.rules.history import History, enough_answers, enough_silence, silence_us
from dialtrace.rules.location import where_to_look
from dialtrace.rules.needs import connects
from dialtrace.rules.presence import is_gone
from dialtrace.rules.rollups import Rollup
from dialtrace.rules.symptoms import symptoms
from dialtrace.text import counted

ID = "webhook-unreachable"
OVERRIDES = ("stale-backend",)

# kube-proxy and the API servers learn of a pod's going well within this.
ENDPOINTS_SYNC_US = 10 * SECOND_US


def needs(case: Case) -> str | None:
    return needs_extensions(case) or connects(case)


def _is_a_call(case: Case, rollup: Rollup) -> bool:
    """The kubelet's probes come from the pod's own node, and never through the Service."""
    if may_be_api_server(case, rollup):
        return True
    unknown = not (rollup.comm or rollup.pod) or rollup.client_role == Role.KAS
    return unknown and (
        case.names.service_at(rollup.server_ip) is not None or rollup.client_node != rollup.server_node
    )


def _convincing(run: Sequence[Rollup]) -> bool:
    return enough_silence(run) if any(s.outcome == Outcome.UNANSWERED for s in run) else enough_answers(run)


def _probes(case: Case, bad: list[Rollup]) -> list[Evidence]:
    pods = {final_destination(s)[0] for s in bad}
    local = [
        s
        for address in pods
        for server in case.by_address.get(address, [])
        for s in server.connected
        if s.client_node and s.client_node == s.server_node and s.last_us > bad[0].first_us
    ]
    text = f"{counted(total(local), 'connect')} from the pod's own node worked meanwhile, so it stays Ready."
    return [seen(text, local)] if local else []


def _fault(case: Case, one: Extension, bad: list[Rollup]) -> Claim:
    first = bad[0]
    address, port = final_destination(first)
    pods = [wording.party(case, ip) for ip in dict.fromkeys(final_destination(s)[0] for s in bad)]
    if all(s.outcome == Outcome.REFUSED for s in bad):
        steps = [
            f"See whether the pod listens on {port}, and on all addresses; that is the Service's targetPort."
        ]
    else:
        steps = [
            f"Allow TCP port {port} from the API servers to {quoted(address)}: look at network "
            "policies in its "
            "namespace, and at cloud firewalls, which often open only 443 and 10250 from the control plane.",
            where_to_look(case, bad),
        ]
    return claim(
        case,
        ID,
        f"{wording.clients(case, bad)} cannot reach {one.users} at "
        f"{wording.listing(wording.label(pod, port) for pod in pods)}: {tally(case, bad, lasting=True)}; "
        f"{one.effect}",
        bad,
        culprits=pods,
        evidence=[*path_evidence(case, bad), *one.declarations(), *_probes(case, bad)],
        next_steps=[*steps, f"To do without it for now: {one.removal}"],
        scope=scope_of(case, bad),
        covers=symptoms(case, bad),
    )


def _judge(case: Case, one: Extension, calls: list[Rollup]) -> Iterator[Claim]:
    worked = [s for s in calls if s.outcome == Outcome.CONNECTED]
    by_pod = grouped(worked, lambda s: final_destination(s)[0])
    listed = {endpoint.address for endpoint, _ in one.backends}
    broken: list[Rollup] = []
    failed = case.unclaimed(s for s in calls if s.outcome >= Outcome.REFUSED)
    for address, bad in grouped(failed, lambda s: final_destination(s)[0]).items():
        # Where no DNAT was seen, any success through the Service may have been this pod's.
        history = History(case, bad, by_pod.get(address, []) if address in listed else worked)
        if not (ongoing := history.unrecovered()):
            continue
        replaced = is_gone(case, address) and one.ready_backends and silence_us(case, bad) > ENDPOINTS_SYNC_US
        if replaced or became_ready_after(case, one, ongoing, address if address in listed else None):
            summary = f"{one.title}: {tally(case, bad, whose=True)} {period(bad)}, until a pod became ready"
            yield claim(
                case, ID, summary, bad, severity=Severity.NOTE, dismisses=True, is_incident=total(bad) > 1
            )
        elif address in listed or not any(s.last_us > ongoing[0].first_us for s in worked):
            broken += history.lasting(_convincing)
    if broken:
        yield _fault(case, one, in_order(broken))


def claims(case: Case) -> Iterator[Claim]:
    called = {extension_of(case, s) for server in case.failing for s in server.failed} - {None}
    rollups = (s for s in case.rollups if extension_of(case, s) in called and _is_a_call(case, s))
    for one, calls in grouped(rollups if called else (), lambda s: extension_of(case, s)).items():
        if one:
            yield from _judge(case, one, calls)
