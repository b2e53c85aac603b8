"""The pending connects that the rules already count as failed, so that the screen counts as they do."""

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.outcome import Outcome, outcomes
from dialtrace.flows.schema import Handshake, no_rows
from dialtrace.flows.summary import path_keys
from dialtrace.rules.rollups import INPUT_COLUMNS


def still_retrying(rows: pa.Table) -> pa.Table:
    is_pending = pc.equal(rows["handshake"], Handshake.PENDING.value)
    if not pc.any(is_pending).as_py():
        return no_rows()
    pending = rows.filter(is_pending)
    columns = {name: pending[name].combine_chunks() for name in INPUT_COLUMNS}
    times = {name: one.cast(pa.int64()) for name, one in columns.items() if pa.types.is_timestamp(one.type)}
    return pending.filter(pc.equal(outcomes(columns | times), int(Outcome.UNANSWERED)))


def with_retrying(paths: pa.Table, retrying: pa.Table) -> pa.Table:
    """Adds `retrying`, which `failed` then includes, and `decided`: the connects whose outcome is known."""
    found = pc.value_counts(path_keys(retrying))
    counts = found.field("counts").take(pc.index_in(paths["path"], found.field("values"))).fill_null(0)
    unknown = pc.add(paths["unseen"], pc.subtract(paths["pending"], counts))
    paths = paths.set_column(paths.column_names.index("failed"), "failed", pc.add(paths["failed"], counts))
    paths = paths.append_column("retrying", counts)
    return paths.append_column("decided", pc.subtract(paths["attempts"], unknown))
