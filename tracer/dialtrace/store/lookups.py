"""A trace's lookups are in a file beside its connects, which has the same metadata."""

import base64
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from dialtrace.errors import DialtraceError
from dialtrace.flows.lookups import LOOKUPS_MISSING, no_lookups
from dialtrace.flows.tick import Capability, Source, TraceInfo
from dialtrace.store.encoding import LOOKUPS
from dialtrace.store.footer import Footer
from dialtrace.store.locations import FileLocation, MissingFileError
from dialtrace.store.reader import TableFile, open_table

SUFFIX = ".lookups"

_EMBEDDED_KEY = "dialtrace.embedded_lookups"


def lookups_beside(location: FileLocation, *, in_recording: bool = False) -> str:
    """pyarrow and Spark read every file of a folder as one table, except those that start with `_`."""
    folder, name = os.path.split(location)
    return os.path.join(folder, f"{'_' * in_recording}{name}{SUFFIX}")


def read_lookups(location: FileLocation, footer: Footer) -> Iterator[pa.Table]:
    """Those of the connects at `location`."""
    if not footer.lookups:
        return
    beside = lookups_beside(location, in_recording=footer.segment is not None)
    with open_table(beside, LOOKUPS) as file:
        theirs, ours = file.footer.info, footer.info
        if (file.rows, theirs.start_us, theirs.clock_us) != (footer.lookups, ours.start_us, ours.clock_us):
            raise DialtraceError(f"{beside} is from another trace. Copy both files again.")
        yield from file.tables()


def without_lookups(location: FileLocation, footer: Footer, error: DialtraceError) -> TraceInfo:
    """What a trace can still claim when `read_lookups` has failed."""
    if isinstance(error, MissingFileError):
        beside = lookups_beside(location, in_recording=footer.segment is not None)
        reason = f"there is no {beside}. Keep the two files together."
    else:
        reason = str(error)
    info = _blind_to_lookups(footer.info)
    return replace(
        info,
        lost={**info.lost, LOOKUPS_MISSING: info.lost.get(LOOKUPS_MISSING, 0) + footer.lookups},
        warnings=(*info.warnings, f"the lookups of {location} are missing: {reason}"),
    )


def embedded(lookups: pa.Table) -> dict[str, str]:
    """Metadata that carries lookups along with a table in memory."""
    if not lookups.num_rows:
        return {}
    content = LOOKUPS.as_parquet(lookups, Footer(TraceInfo(Source.MERGED)))
    return {_EMBEDDED_KEY: base64.b64encode(content).decode()}


def embedded_in(metadata: Mapping[bytes, bytes], footer: Footer) -> tuple[TraceInfo, pa.Table]:
    """The lookups in a table's metadata, and what its trace can claim with them."""
    if content := metadata.get(_EMBEDDED_KEY.encode()):
        source = pa.BufferReader(base64.b64decode(content))
        return footer.info, TableFile(source, "the table", LOOKUPS, coded=False).table()
    if footer.lookups:
        advice = DialtraceError("give the file's name, so that they are found beside it.")
        return without_lookups("the table", footer, advice), no_lookups()
    return footer.info, no_lookups()


def _blind_to_lookups(info: TraceInfo) -> TraceInfo:
    parts = tuple(map(_blind_to_lookups, info.parts))
    return replace(info, capabilities=info.capabilities - {Capability.LOOKUPS}, parts=parts)


def remove_lookups(path: str) -> None:
    """Only a file whose metadata says that it holds lookups."""
    with suppress(DialtraceError, OSError):
        if os.path.isfile(path):
            with open_table(path, LOOKUPS):
                os.unlink(path)
