"""A client retried while its server was down, then stopped for good, though the server came back."""

from bisect import bisect_left
from collections.abc import Iterator

from dialtrace.flows.outcome import Outcome
from dialtrace.flows.ports import HTTPS
from dialtrace.rules import wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import SECOND_US, Case, final_destination, grouped, once_per_case, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.diagnosis import Confidence
from dialtrace.rules.evidence import inferred, period, seen
from dialtrace.rules.history import ENOUGH, QUIET_US, longest_gap_us, rows_after
from dialtrace.rules.holes import lost_traffic
from dialtrace.rules.lookalikes import is_balancer
from dialtrace.rules.needs import connects
from dialtrace.rules.presence import has_exited
from dialtrace.rules.replies import Reply
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, duration

ID = "client-gave-up"
OVERRIDES = ("firewall-reject", "listener-down")

# Attempts closer together than this are one try (a command run by hand), not a retry loop.
LEAST_RETRYING_US = 2 * SECOND_US
# A backoff at most doubles, or with gRPC's jitter grows 2.4 times, so a longer silence is no pause.
BACKOFF_GROWTH = 2.5


def needs(case: Case) -> str | None:
    return connects(case)


def _has_exited(case: Case, tries: list[Rollup], own: list[Rollup]) -> bool:
    last = tries[-1]
    if has_exited(case, last):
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


def _last_tries(failed: list[Rollup], served_us: list[int]) -> list[Rollup]:
    """Its retry loop during an outage that has since ended, if there was one."""
    last_us = max(s.last_us for s in failed)
    # Only its tries while the server was down for everyone; otherwise it was this client that was shut out.
    earlier = bisect_left(served_us, last_us)
    tries = [s for s in failed if s.first_us > (served_us[earlier - 1] if earlier else 0)]
    retried = total(tries) >= ENOUGH and last_us - tries[0].first_us >= LEAST_RETRYING_US
    return tries if retried and served_us[-1] > max(s.active_us for s in failed) else []


@once_per_case
def _latest_dials_us(case: Case, client_ip: str) -> dict[tuple[str | None, str | None, int], int]:
    """By process, pod and port."""
    dials = sorted(
        (s for s in case.by_client[client_ip] if s.outcome != Outcome.OLDER), key=lambda s: s.last_us
    )
    return {(s.comm, s.pod, final_destination(s)[1]): s.last_us for s in dials}


def _stayed_away(case: Case, tries: list[Rollup]) -> bool:
    last = max(tries, key=lambda s: s.last_us)
    ended_us = max(s.active_us for s in tries)
    if case.end_us(last) - last.last_us <= max(QUIET_US, BACKOFF_GROWTH * longest_gap_us(tries)):
        return False
    view = case.view(last)
    # A trace that lost events may have lost the client's return.
    if lost_traffic(view) or any(end_us > ended_us for _, end_us in view.gaps):
        return False
    server, destination = case.server_of(last), final_destination(last)
    # Another server on the same port is a failover, but for 443, where it could be anything.
    latest_us = _latest_dials_us(case, last.client_ip)
    if destination[1] != HTTPS and latest_us[last.comm, last.pod, destination[1]] > last.last_us:
        return False
    own = [s for s in case.by_client[last.client_ip] if (s.comm, s.pod) == (last.comm, last.pod)]
    to_it = [s for s in own if case.server_of(s) is server or final_destination(s) == destination]
    dialled_again = any(s.last_us > last.last_us for s in to_it if s.outcome != Outcome.OLDER)
    # With a connection that still works, it may simply have no need of another.
    still_talking = any(
        s.outcome in (Outcome.CONNECTED, Outcome.OLDER)
        and s.is_open
        and s.active_us > ended_us
        and not s.stall_side
        for s in to_it
    )
    return not (dialled_again or still_talking or is_balancer(case, last) or _has_exited(case, tries, own))


def claims(case: Case) -> Iterator[Claim]:
    for server in case.servers:
        # A proxy with no live backend accepts each connect, and then closes it.
        turned_away = [s for s in server.connected if s.reply in (Reply.CLOSED, Reply.SILENCE)]
        if not server.failed and not turned_away:
            continue
        served = [s for s in server.successes if not turned_away or s.reply in (Reply.SERVED, Reply.UNKNOWN)]
        served_us = sorted(moment for s in served if not s.retried for moment in (s.first_us, s.last_us))
        if not served_us:
            continue
        failed = sorted(case.unclaimed([*server.failed, *turned_away]), key=lambda s: s.number)
        loops = (
            _last_tries(own, served_us)
            for own in grouped(failed, lambda s: (s.client_ip, s.comm, s.pod)).values()
        )
        if quitters := [tries for tries in loops if tries and _stayed_away(case, tries)]:
            yield _claim(case, served, quitters)


def _claim(case: Case, served: list[Rollup], quitters: list[list[Rollup]]) -> Claim:
    tries = sorted((s for own in quitters for s in own), key=lambda s: s.number)
    ended_us = max(s.active_us for s in tries)
    later = [s for s in served if s.last_us > ended_us]
    first = tries[0]
    alive = first.pid is not None or case.names.pod_at(first.client_ip) is not None
    restart = (
        f": kubectl -n {quoted(first.namespace)} delete pod {quoted(first.pod)}"
        if first.pod and first.namespace
        else "."
    )
    return claim(
        case,
        ID,
        f"{wording.clients(case, tries)} stopped dialling {wording.server(case, first)} after "
        f"{counted(total(tries), 'failed connect')}, and has been silent for "
        f"{duration(case.end_us(first) - ended_us)}, though the server is back",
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
            f"Restart it{restart}",
            "Have it retry for ever, or exit when it stops, so that it is restarted.",
        ],
        confidence=Confidence.INFERRED,
    )
