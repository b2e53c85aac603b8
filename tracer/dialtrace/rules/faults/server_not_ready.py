"""A server answers `check`, and says that it is not ready."""

from collections.abc import Iterator

from dialtrace.rules import wording
from dialtrace.rules.case import Case, grouped, total
from dialtrace.rules.claims import Claim, claim, paths_of, servers_of
from dialtrace.rules.comparison import related
from dialtrace.rules.diagnosis import Unexplained
from dialtrace.rules.evidence import MOST_PATHS_TOLD, by_server, period, seen
from dialtrace.rules.history import History, enough_answers
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, printable

ID = "server-not-ready"
OVERRIDES: tuple[str, ...] = ()


def needs(case: Case) -> str | None:
    return None if any(s.http_status for s in case.rollups) else "`dialtrace check`"


def _is_unready(rollup: Rollup) -> bool:
    return (rollup.http_status or 0) >= 500


def _claim(case: Case, bad: list[Rollup]) -> Claim:
    statuses = " or ".join(dict.fromkeys(str(s.http_status) for s in bad))
    return claim(
        case,
        ID,
        f"{wording.servers(case, bad)} can be reached but is not ready: "
        f"{counted(total(bad), 'request')} for its "
        f"health drew {statuses}",
        bad,
        evidence=[
            seen(f"{wording.server(case, own[0])} answered {own[0].http_status}, {period(own)}.", own)
            for own in list(by_server(bad).values())[:MOST_PATHS_TOLD]
        ],
        next_steps=["Read its log. An API server lists what fails: kubectl get --raw '/readyz?verbose'"],
    )


def claims(case: Case) -> Iterator[Claim | Unexplained]:
    unready = case.unclaimed(filter(_is_unready, case.rollups))
    lasting = [
        s
        for server, bad in grouped(unready, case.server_of).items()
        for s in History(case, bad, [s for s in server.connected if not s.failed_stage]).lasting(
            enough_answers
        )
    ]
    for bad in related(lasting):
        yield _claim(case, bad)
    failed = case.unclaimed(s for s in case.rollups if s.failed_stage)
    for server, bad in grouped(failed, case.server_of).items():
        # Failed connects and handshakes are listed with those of any trace.
        if total(bad) > 1 >= total(s for s in bad if case.is_trouble(s)) and set(bad).isdisjoint(lasting):
            stages = " or ".join(dict.fromkeys(printable(s.failed_stage or "") for s in bad))
            share = f"{total(bad):,} of {counted(total(server.rollups), 'try', 'tries')}"
            yield Unexplained(
                f"{wording.servers(case, bad)}: {share} failed at {stages}",
                tuple(servers_of(case, bad)),
                paths=paths_of(bad),
            )
