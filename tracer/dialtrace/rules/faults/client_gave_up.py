"""A client retried while its server was down, then stopped for good, though the server came back."""

from bisect import bisect_left
from collections.abc import Iterator
from ipaddress import ip_address, ip_network

from dialtrace.flows.ports import HTTPS
from dialtrace.rules import wording
from dialtrace.rules.case import SECOND_US, Case, Server, final_destination, grouped, total
from dialtrace.rules.finding import Confidence, Finding
from dialtrace.rules.findings import build, inferred, period, seen
from dialtrace.rules.history import ENOUGH, QUIET_GAPS, QUIET_US, longest_gap_us, rows_after
from dialtrace.rules.lookalikes import is_balancer
from dialtrace.rules.needs import connects
from dialtrace.rules.outcome import Outcome
from dialtrace.rules.streaks import Streak
from dialtrace.text import counted, duration, printable

ID = "client-gave-up"

# Attempts closer together than this are one try (a command run by hand), not a retry loop.
LEAST_RETRYING_US = 2 * SECOND_US


def needs(case: Case) -> str | None:
    return connects(case)


def _pod_is_gone(case: Case, streak: Streak) -> bool:
    pods = case.cluster.pods
    if streak.pod:
        same = [pod for pod in pods if (pod.namespace, pod.name) == (streak.namespace, streak.pod)]
    else:
        same = [pod for pod in pods if streak.client_ip in pod.ips and not pod.host_network]
    if same:
        return all(pod.deleting or pod.phase in ("Succeeded", "Failed") for pod in same)
    if streak.pid is not None or not pods or case.names.of(streak.client_ip):
        return False
    # No listed pod has the address, so it is a former pod's if it lies among theirs.
    declared = (subnet.cidr for node in case.cluster.nodes for subnet in node.pod_subnets)
    around = (f"{ip}/{64 if ':' in ip else 24}" for pod in pods if not pod.host_network for ip in pod.ips)
    return any(
        ip_address(streak.client_ip) in ip_network(cidr, strict=False) for cidr in {*declared, *around}
    )


def _has_exited(case: Case, tries: list[Streak], own: list[Streak]) -> bool:
    last = tries[-1]
    if last.pid in case.view(last).exited_pids or _pod_is_gone(case, last):
        return True
    # In packets, an exit is the client closing its long-lived connections as it falls silent.
    ended_us = max(s.active_us for s in tries)
    held = [s for s in own if s.outcome in (Outcome.CONNECTED, Outcome.OLDER) and s.lasting]
    closed = any(s.closed_by_client and (s.end_us or 0) >= last.last_us for s in held)
    return (
        last.pid is None
        and closed
        and not any(s.is_open for s in held)
        and not any(s.last_us > ended_us for s in own)
    )


def _gave_up(case: Case, server: Server, failed: list[Streak], successes: list[int]) -> list[Streak]:
    """The client's last tries, if it then stayed away for too long."""
    last = max(failed, key=lambda s: s.last_us)
    ended_us = max(s.active_us for s in failed)
    # Only its tries while the server was down for everyone; otherwise it was this client that was shut out.
    earlier = bisect_left(successes, last.last_us)
    down_since_us = successes[earlier - 1] if earlier else 0
    tries = [s for s in failed if s.first_us > down_since_us]
    if (
        total(tries) < ENOUGH
        or last.last_us - tries[0].first_us < LEAST_RETRYING_US
        or successes[-1] <= ended_us
    ):
        return []
    view = case.view(last)
    silent_us = case.end_us(last) - last.last_us
    if silent_us <= max(QUIET_US, QUIET_GAPS * longest_gap_us(tries)) or any(
        end > ended_us for _, end in view.gaps
    ):
        return []
    own = [s for s in case.by_client[last.client_ip] if (s.comm, s.pod) == (last.comm, last.pod)]
    to_it = [s for s in own if case.server_of(s) is server or final_destination(s) == final_destination(last)]
    # Another server on the same port is a failover, but for 443, where it could be anything.
    to_peers = [s for s in own if final_destination(s)[1] == final_destination(last)[1] != HTTPS]
    dialled_again = any(s.last_us > last.last_us for s in (*to_it, *to_peers) if s.outcome != Outcome.OLDER)
    # With a connection that still works, it may simply have no need of another.
    still_talking = any(
        s.outcome in (Outcome.CONNECTED, Outcome.OLDER)
        and s.is_open
        and s.active_us > ended_us
        and not s.stall_side
        for s in to_it
    )
    # A trace that lost events may have lost the client's return.
    unsure = any(view.lost.values()) or is_balancer(case, last)
    return [] if dialled_again or still_talking or unsure or _has_exited(case, tries, own) else tries


def findings(case: Case) -> Iterator[Finding]:
    for server in case.failing:
        if not server.successes:
            continue
        successes = sorted(
            moment for s in server.successes if not s.retried for moment in (s.first_us, s.last_us)
        )
        by_client = grouped(case.unexplained(server.failed), lambda s: (s.client_ip, s.comm, s.pod))
        quitters = [
            tries
            for failed in by_client.values()
            if successes and (tries := _gave_up(case, server, failed, successes))
        ]
        if quitters:
            yield _finding(case, server, quitters)


def _finding(case: Case, server: Server, quitters: list[list[Streak]]) -> Finding:
    tries = sorted((s for own in quitters for s in own), key=lambda s: s.number)
    case.explain(tries)
    ended_us = max(s.active_us for s in tries)
    later = [s for s in server.successes if s.last_us > ended_us]
    first = tries[0]
    alive = first.pid is not None or case.names.pod_at(first.client_ip) is not None
    restart = (
        f": kubectl -n {first.namespace} delete pod {first.pod}" if first.pod and first.namespace else "."
    )
    return build(
        case,
        ID,
        f"{wording.clients(case, tries)} stopped dialling {wording.server(case, first)} after "
        f"{counted(total(tries), 'failed connect')}, and has been silent for "
        f"{duration(case.end_us(first) - ended_us)}, "
        "though the server is back",
        tries,
        culprits=[wording.client_party(case, own[0]) for own in quitters],
        evidence=[
            *(
                seen(
                    f"{wording.client(case, own[0])}: {counted(total(own), 'connect')} "
                    f"{wording.results(own)} "
                    f"{period(own)}, never more than {duration(longest_gap_us(own))} apart, and none since.",
                    own,
                )
                for own in quitters[:4]
            ),
            seen(f"Others have connected {counted(rows_after(later, ended_us), 'time')} since.", later),
            inferred(
                "The client is still running, and its retry loop has ended."
                if alive
                else "The client may be running with its retry loop ended, or may have exited: give "
                "--cluster with Pods to tell."
            ),
        ],
        next_steps=[
            "Read the client's log from the time of its last try.",
            f"Restart it{printable(restart)}",
            "Have it retry for ever, or exit when it stops, so that it is restarted.",
        ],
        confidence=Confidence.INFERRED,
    )
