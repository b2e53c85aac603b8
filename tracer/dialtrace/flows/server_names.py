"""Give each connect the name whose lookup led to it: the client's latest that had the address as an answer."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.arrays import flat, micros, positions
from dialtrace.flows.masks import all_of, any_of, one_of
from dialtrace.flows.arrays import none_of
from dialtrace.flows.schema import Handshake, with_columns
from dialtrace.flows.tick import Tick

MOST_ANSWERS = 50_000  # about 4 MB; the oldest are forgotten

_THIS_HOST = ""
_ANSWERS = pa.schema({"asked": pa.string(), "time_us": pa.int64(), "name": pa.string(), "address": pa.string()})
_IN_ORDER = [("asked", "ascending"), ("time_us", "ascending")]


def with_server_names(ticks: Generator[Tick, None, None]) -> Generator[Tick, None, None]:
    """The same ticks with `server_name`. Closing this closes the source."""
    answers = None
    with closing(ticks):
        for tick in ticks:
            if tick.lookups.num_rows:
                answers = _remembered(answers, _answers_in(tick.lookups, tick.info.addresses))
            if answers is not None:
                tick = replace(tick, final=_filled(tick.final, answers), open=_filled(tick.open, answers))
            yield tick


def _asked(client: pa.Array | str, address: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(client, address, " ")


def _answers_in(lookups: pa.Table, own_addresses: tuple[str, ...]) -> pa.Table:
    lists = pc.split_pattern(flat(lookups, "answers"), ",")
    address, row = pc.list_flatten(lists), pc.list_parent_indices(lists)
    client, name = flat(lookups, "client_ip").take(row), flat(lookups, "name").take(row)
    time_us = micros(lookups, "start_time").take(row)
    # A host asks a stub on its loopback, or over the other IP family, and then dials from another address.
    dials_as_another = any_of(
        pc.starts_with(client, "127."),
        one_of(client, "::1", *own_addresses),
        pc.not_equal(pc.match_substring(client, ":"), pc.match_substring(address, ":")),
    )
    by_client, by_host = (
        pa.table([_asked(asker, address), time_us, name, address], schema=_ANSWERS)
        for asker in (client, _THIS_HOST)
    )
    return pa.concat_tables([by_client, by_host.filter(dials_as_another)]).drop_null()


def _remembered(known: pa.Table | None, new: pa.Table) -> pa.Table:
    """Only an answer that changes the name for its client and address."""
    answers = (new if known is None else pa.concat_tables([known, new])).sort_by(_IN_ORDER)
    if answers.num_rows > 1:
        asked, name = flat(answers, "asked"), flat(answers, "name")
        repeats = all_of(pc.equal(asked[1:], asked[:-1]), pc.equal(name[1:], name[:-1]))
        answers = answers.filter(pa.concat_arrays([pa.array([True]), pc.invert(repeats)]))
    if answers.num_rows > MOST_ANSWERS:
        answers = answers.take(pc.top_k_unstable(answers["time_us"], MOST_ANSWERS))
    return answers.combine_chunks()


def _filled(rows: pa.Table, answers: pa.Table) -> pa.Table:
    if not rows.num_rows or not answers.num_rows:
        return rows
    began_here = none_of(one_of(flat(rows, "handshake"), Handshake.UNSEEN))
    wanted = all_of(pc.is_in(flat(rows, "server_ip"), flat(answers, "address")), began_here)
    if not wanted.true_count:
        return rows
    chosen = rows.select(["client_ip", "server_ip", "start_time", "direction"]).take(positions(wanted))
    server, start_us = flat(chosen, "server_ip"), micros(chosen, "start_time")
    names = _latest(answers, _asked(flat(chosen, "client_ip"), server), start_us)
    if names.null_count:
        from_elsewhere = one_of(flat(chosen, "direction"), "inbound", "forwarded")
        of_host = _latest(answers, _asked(_THIS_HOST, server), start_us)
        names = pc.coalesce(names, pc.if_else(from_elsewhere, None, of_host))
    found = pc.replace_with_mask(pa.nulls(rows.num_rows, pa.string()), wanted, names)
    return with_columns(rows, server_name=pc.coalesce(flat(rows, "server_name"), found))


def _latest(answers: pa.Table, asked: pa.Array, time_us: pa.Array) -> pa.Array:
    """For each client and address, the name in the last answer by that time."""
    answers = answers.filter(pc.is_in(answers["asked"], asked))
    count = answers.num_rows
    if not count:
        return pa.nulls(len(asked), pa.string())
    known = flat(answers, "asked")
    both = pa.table(
        {
            "asked": pc.index_in(pa.concat_arrays([known, asked]), known),
            "time_us": pa.concat_arrays([flat(answers, "time_us"), time_us]),
        }
    )
    order = pc.sort_indices(both, _IN_ORDER).cast(pa.int64())
    before = pc.fill_null_forward(pc.if_else(pc.less(order, count), order, None))
    answer = before.take(pc.inverse_permutation(order))[count:]
    return pc.if_else(pc.equal(known.take(answer), asked), flat(answers, "name").take(answer), None)
