"""Pod names without the API server, which is often the thing that is down."""

import os
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.schema import with_columns
from dialtrace.text import printable

# The kubelet keeps a folder here for each pod, called <namespace>_<name>_<uid>.
LOG_FOLDERS = ("/var/log/pods", "/host/var/log/pods")
_MAX_REMEMBERED = 8192  # a connection can outlive its pod's folder


class PodNames:
    def __init__(self) -> None:
        self._names: dict[str, tuple[str, str]] = {}

    def refresh(self) -> None:
        for folder in LOG_FOLDERS:
            with suppress(OSError):
                for entry in os.listdir(folder):
                    if len(parts := entry.split("_")) == 3:
                        self._names.pop(parts[2], None)
                        self._names[parts[2]] = printable(parts[0]), printable(parts[1])
        while len(self._names) > _MAX_REMEMBERED:
            del self._names[next(iter(self._names))]

    def apply(self, rows: pa.Table) -> pa.Table:
        """Replace the UIDs that the tracker left in `pod` with names, or with null."""
        if rows["pod"].null_count == rows.num_rows:
            return rows
        uids = pc.unique(rows["pod"]).drop_null()
        names = [self._names.get(uid, (None, None)) for uid in uids.to_pylist()]
        positions = pc.index_in(rows["pod"], uids)
        namespaces, pods = (
            pa.array(column, pa.string()).take(positions) for column in zip(*names, strict=True)
        )
        return with_columns(rows, namespace=namespaces, pod=pods)
