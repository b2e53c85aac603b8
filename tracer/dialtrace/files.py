"""Output files that appear whole or not at all, and temporary ones that do not pile up."""

import fcntl
import os
import re
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from dialtrace.errors import DialtraceError

_TEMPORARY = re.compile(r"\..*\.[0-9a-f]{8}\.dialtrace\.tmp", re.DOTALL)
_LOCKED_WITHIN_S = 0.2  # of being created


def cannot_write(path: Path, error: OSError) -> DialtraceError:
    reason = os.strerror(error.errno).lower() if error.errno else str(error)
    return DialtraceError(
        f"cannot write {path}: {reason}. Choose a folder that exists, is writable and has room."
    )


def _is_manifest_under(output: Path, folder: Path) -> bool:
    manifest = output.resolve()
    return manifest.suffix.lower() in (".yaml", ".yml", ".json") and manifest.is_relative_to(folder.resolve())


def refuse_overwrite(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that is one of the inputs, under any name."""
    for path in inputs:
        with suppress(OSError):
            if output.samefile(path) or _is_manifest_under(output, path):
                raise DialtraceError(f"cannot write {output}: it is also an input. Choose another name.")


def _mode_to_keep(path: Path, target: Path) -> int | None:
    try:
        mode = target.stat().st_mode
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(mode):
        kind = "a directory" if stat.S_ISDIR(mode) else "not a regular file"
        raise DialtraceError(f"cannot write {path}: it is {kind}. Give the name of a file.")
    if not os.access(target, os.W_OK):
        raise DialtraceError(f"cannot write {path}: it is read-only. Choose another name.")
    return stat.S_IMODE(mode)


def _claim(descriptor: int) -> bool:
    """Lock a temporary file. The lock ends with its process, so one that can be had was abandoned."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


@cache  # once a run is enough, and a recording's folder is long
def _remove_abandoned(folder: Path) -> None:
    """What a killed dialtrace of the same user left."""
    with suppress(OSError):
        for name in filter(_TEMPORARY.fullmatch, os.listdir(folder)):
            with suppress(OSError), ExitStack() as opened:
                descriptor = os.open(folder / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
                opened.callback(os.close, descriptor)
                status = os.fstat(descriptor)
                settled = time.time() - status.st_ctime > _LOCKED_WITHIN_S
                if status.st_uid == os.geteuid() and settled and _claim(descriptor):
                    (shutil.rmtree if stat.S_ISDIR(status.st_mode) else os.unlink)(folder / name)


def _temporary_name(stem: str) -> str:
    return f".{stem[:60]}.{os.urandom(4).hex()}.dialtrace.tmp"


def _open_beside(path: Path, target: Path) -> tuple[BinaryIO, int | None]:
    try:
        mode = _mode_to_keep(path, target)
        _remove_abandoned(target.parent)
        file = target.with_name(_temporary_name(target.name)).open("xb")
    except OSError as error:
        raise cannot_write(path, error) from error
    _claim(file.fileno())
    return file, mode


@contextmanager
def temporary_folder(purpose: str) -> Iterator[Path]:
    """A private folder in TMPDIR. If this process is killed, the next one removes it."""
    import tempfile

    folder = Path(tempfile.gettempdir(), _temporary_name(purpose))
    _remove_abandoned(folder.parent)
    with ExitStack() as held:
        folder.mkdir(0o700)
        descriptor = os.open(folder, os.O_RDONLY)
        held.callback(os.close, descriptor)
        held.callback(shutil.rmtree, folder, ignore_errors=True)
        _claim(descriptor)
        yield folder


def check_writable(path: Path) -> None:
    """Fail now rather than after a long run."""
    file, _ = _open_beside(path, Path(os.path.realpath(path)))
    file.close()
    os.unlink(file.name)


@contextmanager
def atomic_output(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its name only if the block ends without an exception."""
    target = Path(os.path.realpath(path))
    file, mode = _open_beside(path, target)
    temporary = Path(file.name)
    lock = os.dup(file.fileno())  # the caller may close the file, and its lock must outlast that
    try:
        yield file
        try:
            file.close()
            os.fsync(lock)
            if mode is not None:
                temporary.chmod(mode)
            temporary.replace(target)
        except OSError as error:
            raise cannot_write(path, error) from error
    finally:
        with suppress(OSError):
            file.close()
        temporary.unlink(missing_ok=True)
        os.close(lock)
