"""Totals for each DNS question: one client asking one resolver for one name and type."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.report.snapshot import lookup_failed
from dialtrace.rules.diagnosis import Finding

_KEYS = ("client_ip", "resolver_ip", "name", "type")


def question_keys(lookups: pa.Table) -> Any:
    parts = (lookups[key] for key in _KEYS)
    return pc.binary_join_element_wise(*parts, " ", null_handling="replace", null_replacement="-")


def questions(lookups: pa.Table, faults: Iterable[Finding]) -> pa.Table:
    """The latest lookup of each, the worst first.

    It adds `question` (its key), `asked`, `failed`, `p50_us`, `last_seen`, and `fault` if one names it.
    """
    lookups = lookups.sort_by("start_time")
    counted = pa.table(
        {
            "question": question_keys(lookups),
            "index": pa.arange(0, lookups.num_rows),
            "failed": lookup_failed(lookups),
            "latency_us": lookups["latency_us"],
        }
    )
    totals = counted.group_by("question", use_threads=False).aggregate(
        [("index", "max"), ("index", "count"), ("failed", "sum"), ("latency_us", "approximate_median")]
    )
    latest = lookups.take(totals["index_max"])
    blamed = pa.array([name for finding in faults for name in finding.names], pa.string())
    for name, values in {
        "question": totals["question"],
        "asked": totals["index_count"],
        "failed": totals["failed_sum"].cast(pa.int64()),
        "p50_us": totals["latency_us_approximate_median"],
        "last_seen": latest["start_time"],
        "fault": pc.is_in(latest["name"], blamed),
    }.items():
        latest = latest.append_column(name, values)
    return latest.sort_by([(name, "descending") for name in ("fault", "failed", "asked")])
