"""Output files that appear whole or not at all."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dialtrace.errors import DialtraceError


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


def _open_beside(path: Path, target: Path) -> tuple[BinaryIO, int | None]:
    try:
        mode = _mode_to_keep(path, target)
        return target.with_name(f".{target.name[:60]}.{os.urandom(4).hex()}.tmp").open("xb"), mode
    except OSError as error:
        raise cannot_write(path, error) from error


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
    try:
        yield file
        try:
            file.close()
            _publish(temporary, target, mode)
        except OSError as error:
            raise cannot_write(path, error) from error
    finally:
        with suppress(OSError):
            file.close()
        temporary.unlink(missing_ok=True)


def _publish(temporary: Path, target: Path, mode: int | None) -> None:
    with temporary.open("rb") as written:
        os.fsync(written.fileno())
    if mode is not None:
        temporary.chmod(mode)
    temporary.replace(target)
