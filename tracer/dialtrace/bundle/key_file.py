"""The file of `bundle --key`: the secret behind the pseudonyms, and what each stands for."""

import json
import os
from pathlib import Path

import msgspec

from dialtrace.errors import DialtraceError
from dialtrace.files import atomic_output, cannot_write

_KEY_BYTES = 32


class KeyFile(msgspec.Struct):
    key: bytes
    originals: dict[str, str] = {}  # by pseudonym


def new_key() -> KeyFile:
    return KeyFile(os.urandom(_KEY_BYTES))


def read_key(path: Path) -> KeyFile:
    try:
        saved = msgspec.convert(json.loads(path.read_bytes()), KeyFile)
        if len(saved.key) == _KEY_BYTES:
            return saved
    except FileNotFoundError:
        return new_key()
    except (ValueError, RecursionError, msgspec.ValidationError):
        pass
    raise DialtraceError(f"{path} is not a key that `dialtrace bundle` wrote. Name that file, or a new one.")


def write_key(path: Path, key: KeyFile) -> None:
    try:
        with atomic_output(path) as file:
            os.fchmod(file.fileno(), 0o600)
            file.write(msgspec.json.format(msgspec.json.encode(key)) + b"\n")
    except OSError as error:
        raise cannot_write(path, error) from error
