"""Whether a fix worked: what became of each fault between two traces.

A fault is fixed only if its paths were tried again, often enough that their working is not luck.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.lookups import LookupResult
from dialtrace.flows.masks import all_of, any_of, one_of
from dialtrace.flows.schema import Handshake
from dialtrace.flows.summary import UNKNOWN, is_failure
from dialtrace.flows.tick import Source
from dialtrace.report.ends import Row, client_address, server_address
from dialtrace.report.peers import percent, with_peers
from dialtrace.report.recent import each_row, position_of
from dialtrace.report.snapshot import Snapshot, keys_of, lookup_failed
from dialtrace.rules.diagnosis import Finding, Tunnels, Verdict
from dialtrace.text import counted, duration

# How likely it may be that a fault which is still there spared every later try.
_LUCK = 0.05
# Of a fault's paths, so many must be tried again: among hundreds of clients, a few never dial twice.
_RETRIED_SHARE = 0.9
# Where nothing fails that can be counted, this many connections stand in for watching as long.
_PLENTY = 20

# The fix for these is to dial somewhere else.
_WRONG_ADDRESS = frozenset(
    {
        *("node-ip-is-vip", "endpoint-is-vip", "node-ip-is-overlay", "advertised-address-wrong"),
        *("dns-wrong-address", "client-misconfigured", "service-no-endpoints", "webhook-unreachable"),
    }
)
# These strike a connection only once it has lived for a while, so new ones prove nothing.
_TAKE_TIME = frozenset({"idle-timeout", "silent-connection-loss"})
# The connects work, and a measure of them is the fault.
_MEASURES = {"slow-path": "latency_us", "packet-loss": "loss"}


class FixStatus(StrEnum):
    STILL = "still"
    NEW = "new"
    UNTESTED = "untested"
    FIXED = "fixed"


@dataclass(frozen=True)
class Tally:
    failed: int
    tries: int


@dataclass(frozen=True)
class FaultChange:
    finding: Finding  # as it last stood
    status: FixStatus
    before: Tally
    after: Tally
    figures: str  # such as "26 of 130 failed; now 0 of 140"
    reason: str = ""


def compare(before: Snapshot, after: Snapshot) -> list[FaultChange]:
    """One for each fault of either trace, the worst news first."""
    before, after = (replace(one, paths=with_peers(one.paths, one.paths)) for one in (before, after))
    changes = []
    matched: set[Finding] = set()
    for fault in before.faults:
        same = [later for later in after.faults if _is_same(fault, later)]
        matched.update(later for later in same if later.id == fault.id)
        trial = _Retrial(fault, before, after)
        if same:
            changes.append(
                trial.change(FixStatus.STILL, finding=same[0] if same[0].id == fault.id else fault)
            )
        else:
            changes.append(trial.change(*trial.verdict()))
    changes += [
        _Retrial(fault, before, after).change(FixStatus.NEW) for fault in after.faults if fault not in matched
    ]
    return sorted(changes, key=lambda change: list(FixStatus).index(change.status))


def exit_code(changes: Sequence[FaultChange]) -> int:
    statuses = {change.status for change in changes}
    return 1 if statuses & {FixStatus.STILL, FixStatus.NEW} else 3 if FixStatus.UNTESTED in statuses else 0


def _is_same(earlier: Finding, later: Finding) -> bool:
    culprits = [{party.address for party in one.culprits} for one in (earlier, later)]
    if earlier.id == later.id:
        return not culprits[0].isdisjoint(culprits[1]) or culprits[0] == culprits[1]
    return earlier.id in later.absorbed and not set(earlier.paths).isdisjoint(later.paths)


def _by_luck(before: Tally, worked: int) -> float:
    """Fisher's exact test: the chance that, if nothing had changed, no failure fell among the later tries."""

    def log_choose(count: int) -> float:
        return math.lgamma(count + 1) - math.lgamma(count - before.failed + 1)

    return math.exp(log_choose(before.tries) - log_choose(before.tries + worked)) - 1e-9


def _tally(paths: Sequence[Row]) -> Tally:
    failed = sum(path["failed"] + path["broke"] for path in paths)
    tries = sum(path["attempts"] - path["pending"] - path["abandoned"] for path in paths)
    return Tally(failed, tries)


def _lookup_tally(snapshot: Snapshot, names: Sequence[str]) -> Tally:
    lookups = snapshot.lookups.filter(one_of(snapshot.lookups["name"], *names))
    answered = pc.sum(one_of(lookups["result"], LookupResult.ANSWERED)).as_py() or 0
    # An empty answer is normal only beside a good one for the other family.
    empty = one_of(lookups["result"], *([] if answered else [LookupResult.NO_DATA]))
    failed = pc.sum(any_of(lookup_failed(lookups), empty)).as_py() or 0
    return Tally(failed, failed + answered)


def _proxy_targets(fault: Finding, snapshot: Snapshot) -> set[str]:
    found = (position_of(snapshot.rows, example) for example in fault.examples)
    return {snapshot.rows["proxy_target"][index].as_py() for index in found if index is not None} - {None}


def _target_tally(snapshot: Snapshot, targets: set[str]) -> Tally:
    """The connections to these hosts and ports, through the proxy or, as after NO_PROXY is mended, not."""
    rows = snapshot.rows
    hosts = {target.rpartition(":")[0].strip("[]") for target in targets}
    direct = (one_of(rows[column], *hosts) for column in ("server_ip", "server_name", "sni"))
    rows = rows.filter(any_of(one_of(rows["proxy_target"], *targets), *direct))
    failed = any_of(is_failure(rows), rows["broke"])
    decided = any_of(failed, one_of(rows["result"], Handshake.CONNECTED))
    return Tally(*(pc.sum(mask).as_py() or 0 for mask in (failed, decided)))


def _client(path: Row) -> str:
    """A pod that is restarted comes back with another address."""
    return str(path["client_node"] if path["pod"] and path["client_node"] else path["client_ip"])


class _Retrial:
    """One fault's paths in both traces."""

    def __init__(self, fault: Finding, before: Snapshot, after: Snapshot) -> None:
        self._fault, self._before, self._after = fault, before, after
        keys = keys_of(fault.paths)
        self._then, self._now = self._paths(before, keys), self._paths(after, keys)
        own = set(keys.to_pylist())
        self._now += [path for path in self._stand_ins() if path["path"] not in own]
        # A resolver or a proxy serves other names too, which say nothing of these.
        self._by_name = fault.id == "dns-failure"
        if self._by_name:
            self._was, self._is = (_lookup_tally(one, fault.names) for one in (before, after))
        elif fault.id == "proxy-in-the-way" and (targets := _proxy_targets(fault, before)):
            self._by_name, self._was, self._is = (
                True,
                _target_tally(before, targets),
                _target_tally(after, targets),
            )
        else:
            self._was, self._is = _tally(self._then), _tally(self._now)

    @staticmethod
    def _paths(snapshot: Snapshot, keys: pa.Array) -> list[Row]:
        return list(each_row(snapshot.paths.filter(pc.is_in(snapshot.paths["path"], keys))))

    def _stand_ins(self) -> list[Row]:
        """Later paths that do the same job as the fault's own."""
        paths = self._after.paths

        def among(column: str, rows: Sequence[Row]) -> pa.Array:
            return one_of(paths[column], *{row[column] for row in rows} - {None})

        pods = [path for path in self._then if path["pod"]]
        # A log line may not say who dialled, and then anyone who gets through will do.
        anyone = pa.repeat(any(path["client_ip"] == UNKNOWN for path in self._then), paths.num_rows)
        restarted = all_of(among("client_node", pods), among("namespace", pods))
        same_client = any_of(among("client_ip", self._then), restarted, anyone)
        same_server = among("server_ip", self._then)
        if self._fault.id in _WRONG_ADDRESS:
            # Not a server that these clients reached all along, unless a name now leads there.
            old = [] if self._fault.id == "dns-wrong-address" else self._before.paths["path"].to_pylist()
            moved = pc.invert(pc.is_in(paths["path"], pa.array(old, pa.string())))
            same_server = any_of(same_server, moved)
            same_client = any_of(same_client, among("client_node", self._then))
        else:
            same_client = any_of(restarted, anyone)
        mask = all_of(same_client, same_server, among("server_port", self._then))
        return self._paths(self._after, paths["path"].filter(mask).combine_chunks())

    def change(self, status: FixStatus, reason: str = "", finding: Finding | None = None) -> FaultChange:
        return FaultChange(finding or self._fault, status, self._was, self._is, self._figures(), reason)

    def verdict(self) -> tuple[FixStatus, str]:
        """For a fault that the later trace's rules do not report."""
        fault, later = self._fault, self._after.diagnosis
        assert later is not None
        own = {path["path"] for path in self._now}
        if other := next((f for f in self._after.faults if own & {*keys_of(f.paths).to_pylist()}), None):
            return FixStatus.UNTESTED, f"{other.id} is now in the way"
        if self._is.failed and not self._has_recovered():
            as_often = self._is.failed * self._was.tries * 2 >= self._was.failed * self._is.tries
            ended = not later.unexplained and any(_is_same(fault, note) for note in later.findings)
            if as_often and not ended and later.verdict is not Verdict.HEALTHY:
                return FixStatus.STILL, "they still fail, though the rules do not name the cause"
            return FixStatus.UNTESTED, "too few have worked since the last failure"
        if lack := self._too_little():
            return FixStatus.UNTESTED, lack
        # Connects that fail can be counted without a rule. For all else its silence must mean something.
        counted_out = self._by_name or any(path["failed"] for path in self._then)
        needs = next((entry.needs for entry in later.skipped if entry.id == fault.id), None)
        if needs and not counted_out:
            return FixStatus.UNTESTED, f"the rule could not run on the later trace: it needs {needs}"
        return (
            FixStatus.FIXED,
            "those failures ended, and enough have worked since" if self._is.failed else "",
        )

    def _since_it_began(self) -> Tally:
        """What worked before the fault began says nothing of how often it strikes."""
        timeline = self._before.timeline.only(keys_of(self._fault.paths))
        first_us, _ = timeline.trouble_us()
        if self._by_name or first_us is None:
            return self._was
        return Tally(
            self._was.failed, min(self._was.tries, self._was.failed + timeline.worked_since(first_us))
        )

    def _has_recovered(self) -> bool:
        """The later trace may begin before the fix was made, or hold one stray failure."""
        timeline = self._after.timeline.only(pa.array([path["path"] for path in self._now], pa.string()))
        _, last_us = timeline.trouble_us()
        if self._by_name or last_us is None:
            return False
        return _by_luck(self._since_it_began(), timeline.worked_since(last_us)) <= _LUCK

    def _worked(self, path: Row) -> int:
        """Where the trouble came after the handshake, a bare health check proves nothing."""
        only_broke = self._was.failed and not any(one["failed"] for one in self._then)
        if only_broke and path["most_bytes"] is not None:
            return int(path["served"])
        return int(path["connected"] + (0 if any(one["failed"] for one in self._then) else path["unseen"]))

    def _too_little(self) -> str | None:
        fault = self._fault
        if self._by_name:
            worked = self._is.tries
        elif fault.id in _WRONG_ADDRESS and not self._was.failed:
            return None  # it was found in the objects, and they have changed
        else:
            worked = sum(map(self._worked, self._now))
        if not worked:
            return "it was not tried again"
        if missing := self._not_retried():
            more = f" and {counted(len(missing) - 1, 'other path')}" if missing[1:] else ""
            return f"not tried again: {client_address(missing[0])} to {server_address(missing[0])}{more}"
        if fault.id in _WRONG_ADDRESS - {"webhook-unreachable"} or self._is_fully_meshed():
            return None  # these do not come and go
        if fault.id == "mtu-black-hole" and not self._sent_full_size():
            return "nothing large enough was sent"
        if self._was.failed and fault.id not in _TAKE_TIME:
            lucky = _by_luck(self._since_it_began(), worked) > _LUCK
            return f"{counted(worked, 'good try', 'good tries')} could be luck" if lucky else None
        then_us, now_us = (one.timeline.end_us - one.timeline.start_us for one in (self._before, self._after))
        if now_us * 2 < then_us and (fault.id in _TAKE_TIME or worked < _PLENTY):
            return f"the later trace is too short to show it: {duration(now_us)}, against {duration(then_us)}"
        return None

    def _not_retried(self) -> list[Row]:
        if self._by_name or self._fault.id in _WRONG_ADDRESS:
            return []
        retried = {
            (client, path["server_ip"], path["server_port"])
            for path in self._now
            if self._worked(path)
            for client in (_client(path), path["client_ip"], UNKNOWN)
        }
        bad = [path for path in self._then if path["failed"] or path["broke"] or not self._was.failed]
        missing = [one for one in bad if (_client(one), one["server_ip"], one["server_port"]) not in retried]
        return missing if len(bad) - len(missing) < _RETRIED_SHARE * len(bad) else []

    def _tunnels(self, snapshot: Snapshot) -> Tunnels | None:
        """Of the agent that holds the fewest."""
        if self._fault.id != "konnectivity-partial-mesh" or snapshot.diagnosis is None:
            return None
        return min(snapshot.diagnosis.tunnels, key=lambda agent: agent.held, default=None)

    def _is_fully_meshed(self) -> bool:
        tunnels = self._tunnels(self._after)
        return tunnels is not None and tunnels.wanted is not None and tunnels.held >= tunnels.wanted

    def _sent_full_size(self) -> bool:
        rows = self._before.rows
        lost = pc.max(
            rows["stall_bytes"].filter(one_of(rows["server_ip"], *{p["server_ip"] for p in self._then}))
        )
        return any((path["most_bytes"] or 0) >= (lost.as_py() or 0) for path in self._now)

    def _figures(self) -> str:
        was, now = self._was, self._is
        if measure := _MEASURES.get(self._fault.id):
            then, later = (
                max((path[measure] for path in paths if path[measure] is not None), default=None)
                for paths in (self._then, self._now)
            )
            if measure == "loss":
                return f"{percent(then)} of segments resent; now {percent(later)}"
            return "round trip {}; now {}".format(
                *("-" if us is None else duration(us) for us in (then, later))
            )
        if (first := self._tunnels(self._before)) and (last := self._tunnels(self._after)):
            of = f" of {last.wanted}" if last.wanted else ""
            return f"{counted(first.held, 'tunnel')}{of} held; now {last.held}"
        if self._before.info and self._before.info.source is Source.TEXT:  # it has no denominator
            later = f"{now.failed:,} of {now.tries:,}" if now.failed < now.tries else f"{now.failed:,}"
            return f"{counted(was.failed, 'failure')} logged; now {later}"
        if was.failed or now.failed:
            noun = " lookups" * (self._fault.id == "dns-failure")
            return f"{was.failed:,} of {was.tries:,}{noun} failed; now {now.failed:,} of {now.tries:,}"
        return f"seen in {counted(was.tries, 'connection')}; now {now.tries:,}" if was.tries else ""
