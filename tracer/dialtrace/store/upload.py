"""Ship a recorder's finished segments to object storage, oldest first, on a thread of its own."""

import threading
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from dialtrace.errors import DialtraceError
from dialtrace.store import s3
from dialtrace.store.directory import RecordingDirectory
from dialtrace.store.lookups import lookups_beside
from dialtrace.store.segment import Segment, segment_at
from dialtrace.text import counted, moment

_FIRST_RETRY_S = 0.5
_LONGEST_RETRY_S = 30.0
_LAST_CHANCE_S = 10.0  # well inside the 30 s that Kubernetes gives a pod to stop


def destination(address: str) -> str:
    """Check an address and the settings for it, without any request."""
    key = s3.key_of(address)
    s3.settings()
    return s3.SCHEME + key


def object_of(prefix: str, segment: Segment) -> str:
    node = quote(segment.node or "unknown", safe="", errors="replace")
    return f"{prefix}/date={moment(segment.start_us):%Y-%m-%d}/node={node}/{segment.name}"


class Uploader:
    def __init__(self, directory: RecordingDirectory, prefix: str, warn: Callable[[str], None]) -> None:
        self._directory = directory
        self._prefix = prefix
        self._warn = warn
        self._failing = False
        self._work = threading.Event()
        self._closing = threading.Event()
        self._out_of_time = False
        self._thread = threading.Thread(target=self._run, name="upload")
        self._thread.start()

    def wake(self) -> None:
        self._work.set()

    def close(self) -> None:
        """Try once more, briefly. What is left goes when a recorder next starts on the directory."""
        self._closing.set()
        self._work.set()
        self._thread.join(_LAST_CHANCE_S)
        self._out_of_time = True
        self._thread.join()  # for the request under way: the SDK cannot be shut down beneath it
        if unsent := self._directory.usage().unsent_segments:
            self._warn(f"{counted(unsent, 'segment')} not uploaded yet. The next run will send what is left.")

    def _run(self) -> None:
        retry_s = _FIRST_RETRY_S
        while True:
            self._work.clear()
            last_round = self._closing.is_set()
            caught_up = self._send_all()
            if last_round:
                return
            if caught_up:
                retry_s = _FIRST_RETRY_S
                self._work.wait()
            else:
                self._closing.wait(retry_s)
                retry_s = min(2 * retry_s, _LONGEST_RETRY_S)

    def _send_all(self) -> bool:
        while not self._out_of_time and (segment := self._directory.oldest_unsent()):
            try:
                self._send(segment)
            except DialtraceError as error:
                if not self._failing:
                    self._warn(f"{error} Segments stay in {self._directory.path} until they are stored.")
                self._failing = True
                return False
            self._directory.mark_sent(segment)
        if self._failing and not self._out_of_time:
            self._failing = False
            self._warn(f"uploads to {self._prefix} work again and have caught up.")
        return True

    def _send(self, segment: Segment) -> None:
        address = object_of(self._prefix, segment_at(segment.location) or segment)
        files = {address: Path(segment.location)}
        if (lookups := Path(segment.lookups_location)).exists():  # first, so that no reader misses it
            files = {lookups_beside(address, in_recording=True): lookups} | files
        for url, path in files.items():
            try:
                content = path.read_bytes()
            except OSError as error:
                # Waiting for this one would hold up all the later ones.
                self._warn(f"cannot upload {path}: {error.strerror}. Skipping it.")
                continue
            s3.put_object(url, content)
