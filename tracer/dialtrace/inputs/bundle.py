"""The members of a bundle, and how to read one as an input: zipped, or unpacked into a folder."""

import os
import shutil
import weakref
import zipfile
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import msgspec

from dialtrace.cluster.model import Cluster
from dialtrace.errors import DialtraceError
from dialtrace.files import temporary_folder
from dialtrace.inputs.traces import Trace, TraceKind

# Goes up only when an older reader would misread a bundle. New members and fields do not count.
BUNDLE_VERSION = 1

MANIFEST, CONTEXT, ROWS = "dialtrace-bundle.json", "context.json", "flows.parquet"
LOOKUPS = f"{ROWS}.lookups"

# Parquet is compressed already, and the context of the largest cluster is under 100 MB.
_MOST_INFLATION, _LARGEST_JSON = 200, 128 << 20
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, FileNotFoundError, RuntimeError, msgspec.DecodeError)


class BundleManifest(msgspec.Struct):
    format_version: int
    written_by: str = ""
    redacted: bool = False


def starts_as_bundle(head: bytes) -> bool:
    """A zip file begins with its first member's name."""
    return head[30:].startswith(MANIFEST.encode())


def holds_bundle(path: str) -> bool:
    """Whether a zip file has a bundle's members anywhere in it, as after being unpacked and packed again."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _folder_in(archive) is not None
    except _DAMAGE:
        return False


def read_bundle(file: IO[bytes], name: str, node: str | None) -> tuple[Trace | None, Cluster]:
    """Its rows, unless it has none, and its context. They are unpacked for as long as the trace is held."""
    with ExitStack() as held:
        folder = held.enter_context(temporary_folder("bundle"))
        try:
            _unpack(file, name, folder)
        except _DAMAGE as error:
            raise _damaged(name, error) from error
        cluster = read_context(folder, name)
        if not (folder / ROWS).exists():
            return None, cluster
        # Under the bundle's own name, which is the one that the user knows.
        rows = (folder / ROWS).rename(folder / os.path.basename(name)[-200:])
        if (folder / LOOKUPS).exists():
            (folder / LOOKUPS).rename(f"{rows}.lookups")
        handle = rows.open("rb")
        weakref.finalize(handle, held.pop_all().close)
    return Trace(TraceKind.PARQUET, node, (str(rows),), descriptors=(handle,)), cluster


def read_context(folder: Path, name: str) -> Cluster:
    try:
        manifest = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=BundleManifest)
        if manifest.format_version > BUNDLE_VERSION:
            raise DialtraceError(
                f"{name} is a bundle of version {manifest.format_version}, from a newer dialtrace; this one "
                f"reads up to version {BUNDLE_VERSION}. Upgrade dialtrace to open it."
            )
        return msgspec.json.decode((folder / CONTEXT).read_bytes(), type=Cluster)
    except _DAMAGE as error:
        raise _damaged(name, error) from error


def _damaged(name: str, error: Exception) -> DialtraceError:
    reason = f"it has no {os.path.basename(error.filename)}" if isinstance(error, OSError) else error
    return DialtraceError(f"cannot read {name}: the bundle is cut off or damaged ({reason}). Copy it again.")


def _folder_in(archive: zipfile.ZipFile) -> str | None:
    found = (name for name in archive.namelist() if name.rpartition("/")[2] == MANIFEST)
    return next((name.removesuffix(MANIFEST) for name in found), None)


def _unpack(file: IO[bytes], name: str, folder: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        within, members = _folder_in(archive) or "", {one.filename: one for one in archive.infolist()}
        for wanted in (MANIFEST, CONTEXT, ROWS, LOOKUPS):
            if (member := members.get(within + wanted)) is None:
                continue
            most = _LARGEST_JSON if wanted.endswith(".json") else member.compress_size * _MOST_INFLATION
            if member.file_size > most:
                raise DialtraceError(
                    f"cannot read {name}: its {wanted} unpacks to {member.file_size:,} bytes, which is more "
                    "than `dialtrace bundle` would write. Ask for the bundle again."
                )
            with archive.open(member) as source, (folder / wanted).open("wb") as copy:
                shutil.copyfileobj(source, copy)
