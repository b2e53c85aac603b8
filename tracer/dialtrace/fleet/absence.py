"""Whether it means anything that the server's trace lacks a connect."""

from bisect import bisect_left
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.fleet.groups import Groups
from dialtrace.fleet.observers import Fleet, overlaps
from dialtrace.flows.arrays import FOREVER_US, after_nat, flat, micros, none_of, pick, target
from dialtrace.flows.masks import all_of, any_of, one_of
from dialtrace.flows.schema import Handshake

COLUMNS = (
    *("client_ip", "snat_ip", "server_ip", "server_port", "backend_ip", "backend_port", "icmp_from"),
    *("handshake", "start_time", "last_activity"),
)


class _Connects:
    """Some connects, as their clients saw them and as they were last seen."""

    def __init__(self, rows: pa.Table, groups: Groups) -> None:
        rows = rows.select([*COLUMNS, "observer"])
        self.client_view, last_view = pick(rows, groups.primary), pick(rows, groups.last)
        self.server, self.port = target(last_view).cast(pa.string()), after_nat(last_view, "server_port")
        self._client = after_nat(last_view, "client_ip")
        self.first_us = micros(self.client_view, "start_time")
        self.last_us = pc.coalesce(micros(self.client_view, "last_activity"), self.first_us)

    def expected(self, fleet: Fleet, until_us: pa.Array) -> dict[int, pa.Array]:
        """For each trace on a server's node, which of them it claims to cover."""
        parts = (flat(self.client_view, "observer"), self._client, self.server, self.port)
        paths = pc.dictionary_encode(pc.binary_join_element_wise(*(p.cast(pa.string()) for p in parts), " "))
        watched: dict[int, list[int]] = defaultdict(list)
        for number, path in enumerate(paths.dictionary.to_pylist()):
            for witness in _witnesses(fleet, *path.split(" ")):
                watched[witness].append(number)

        own_error_us = fleet.each(self.client_view, [v.clock.error_us for v in fleet.observers])
        found = {}
        for witness, numbers in watched.items():
            observer = fleet.observers[witness]
            error_us = pc.add(own_error_us, observer.clock.error_us)
            whole = observer.saw_all(pc.subtract(self.first_us, error_us), pc.add(until_us, error_us))
            found[witness] = all_of(one_of(paths.indices, *numbers), whole)
        return found


def would_have_shown(rows: pa.Table, groups: Groups, failed: Groups, fleet: Fleet) -> pa.Array:
    """For each of the `failed` groups, whether a trace on the server's node would have shown its SYN."""
    failures = _Connects(rows, failed)
    expected = failures.expected(fleet, failures.last_us)
    if captures := [witness for witness in expected if fleet.observers[witness].is_capture]:
        # A capture does not say when it was paused or what it left out. A connect that worked does.
        answered = one_of(flat(rows, "handshake").take(groups.primary), Handshake.CONNECTED)
        worked = _Connects(rows, groups.only(all_of(answered, none_of(groups.any_with(groups.at_server)))))
        for witness, overlooked in worked.expected(fleet, worked.first_us).items():
            if witness in captures and overlooked.true_count:
                ports = set(worked.port.filter(overlooked).to_pylist()) - fleet.observers[witness].ports_shown
                filtered_out = one_of(worked.port, *ports)
                pauses = _pauses(rows, witness, worked.first_us.filter(pc.and_not(overlooked, filtered_out)))
                blind = one_of(failures.port, *ports), overlaps(pauses, failures.first_us, failures.last_us)
                expected[witness] = all_of(expected[witness], none_of(*blind))
    # An ICMP error from the server proves that the SYN got there, whatever its trace lacks.
    got_there = pc.equal(flat(failures.client_view, "icmp_from").cast(pa.string()), failures.server)
    return all_of(any_of(pa.repeat(False, len(got_there)), *expected.values()), none_of(got_there))


def _pauses(rows: pa.Table, witness: int, overlooked_us: pa.Array) -> list[tuple[int, int]]:
    """Around each connect that a capture overlooked, the span in which it shows no other begin."""
    starts_us = micros(rows, "start_time").filter(pc.equal(flat(rows, "observer"), witness))
    edges = [-FOREVER_US, *starts_us.drop_null().sort().to_pylist(), FOREVER_US]
    places = {bisect_left(edges, time_us) for time_us in overlooked_us.to_pylist()}
    return [(edges[place - 1], edges[place]) for place in sorted(places)]


def _witnesses(fleet: Fleet, seen_by: str, client: str, server: str, port: str) -> list[int]:
    if server in fleet.floating:
        return []
    family = fleet.observers[int(seen_by)].clock.family
    clients = {client, *fleet.observers[int(seen_by)].leaves_as.get(client, ())}
    clients.update(*(fleet.arrives_as.get((int(seen_by), each), ()) for each in list(clients)))
    return [
        number
        for number in fleet.owners.get(server, ())
        if (observer := fleet.observers[number]).would_see_syn(clients, server, int(port))
        # A capture that shows this path, yet not one handshake of the client's, is from another time.
        and (not observer.is_capture or (family is not None and observer.clock.family == family))
    ]
