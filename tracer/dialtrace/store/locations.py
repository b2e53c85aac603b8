"""Files by location: a local path, or s3://BUCKET/KEY."""

import os
from pathlib import Path

import pyarrow as pa

from dialtrace.errors import DialtraceError
from dialtrace.store import s3

FileLocation = str | Path


class MissingFileError(DialtraceError):
    """Kept apart because a recorder removes old segments while others read them."""


def is_remote(location: FileLocation) -> bool:
    return str(location).startswith(s3.SCHEME)


def open_file(location: FileLocation) -> pa.NativeFile:
    try:
        if is_remote(location):
            return s3.open_object(str(location))
        return pa.OSFile(os.fsencode(location))
    except FileNotFoundError as error:
        raise MissingFileError(f"cannot read {location}: no such file. Check the name.") from error
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise DialtraceError(f"cannot read {location}: {reason}.") from error


def list_files(location: FileLocation) -> list[tuple[str, int]]:
    """Every file at or under a location, with its size. Hidden ones, as temporary files are, are left out."""
    if is_remote(location):
        return sorted(s3.list_objects(str(location)))
    try:
        if not os.path.isdir(location):
            return [(str(location), os.path.getsize(location))]
        return sorted(_files_under(str(location), set()))
    except OSError as error:
        raise DialtraceError(f"cannot read {error.filename or location}: {error.strerror}.") from error


def _files_under(directory: str, visited: set[str]) -> list[tuple[str, int]]:
    real = os.path.realpath(directory)
    if real in visited:  # a loop of symbolic links
        return []
    visited.add(real)
    files = []
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name == "lost+found":
                continue
            try:
                if entry.is_dir():
                    files += _files_under(entry.path, visited)
                elif entry.is_file():
                    files.append((entry.path, entry.stat().st_size))
            except FileNotFoundError:
                continue  # removed since it was listed
    return files
