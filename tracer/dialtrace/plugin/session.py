"""One visit to a node: start the pod, run dialtrace in it, bring the file back, delete the pod."""

import hashlib
import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from dialtrace.cli.console import say, warn
from dialtrace.errors import DialtraceError
from dialtrace.files import atomic_output
from dialtrace.plugin import pod
from dialtrace.plugin.arguments import Invocation
from dialtrace.plugin.kubectl import Kubectl, KubectlError

POLL_S = 0.5
ATTACH_TIMEOUT_S = 15.0  # the API server would go on dialling a silent kubelet for 30 s
FINISH_TIMEOUT_S = 30.0  # for an interrupted dialtrace to write its file
COPY_TIMEOUT_S = 600.0
COPY_ATTEMPTS = 3  # behind a partial konnectivity mesh, only some API servers reach the node

_REMOTE_FOLDER = "/tmp/out"  # holds the `-w` file, and whatever dialtrace writes beside it
_PID_FILE = "/tmp/dialtrace.pid"
# The pod shares the node's process ids, so one that has been reused must not be signalled.
_IS_RUNNING = f'[ "/proc/$(cat {_PID_FILE} 2>/dev/null)/ns/mnt" -ef /proc/self/ns/mnt ]'
_INTERRUPT = f"if {_IS_RUNNING}; then kill -INT $(cat {_PID_FILE}); fi"
# After a lost connection dialtrace is still tracing, and has yet to write its file.
_FINISH_AND_LIST = (
    f"{_INTERRUPT}; while {_IS_RUNNING}; do sleep 1; done; "
    f'cd {_REMOTE_FOLDER} && for file in * .[!.]*; do [ ! -f "$file" ] || sha256sum <"$file" | '
    'while read -r sum _; do printf "%s %s\\0" "$sum" "$file"; done; done; printf end'
)


class UnreachableError(DialtraceError):
    """The cluster cannot get us onto the node, but SSH might."""


@contextmanager
def _deaf_to_signals() -> Iterator[None]:
    """One more Ctrl-C must not leave a privileged pod behind. kubectl inherits the ignoring."""
    hears = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if hears else ()
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


class Session:
    """A context manager: the pod is deleted on the way out, unless it holds the only copy of a trace."""

    def __init__(self, kubectl: Kubectl, node: str, stop: threading.Event | None = None) -> None:
        """`stop` is a Ctrl-C for a session that runs in a thread."""
        self._kubectl, self._node = kubectl, node
        self._stop = stop or threading.Event()
        self._name = pod.pod_name(node)
        self._must_delete = False

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        if not self._must_delete:
            return
        try:
            with _deaf_to_signals():
                self._kubectl.run("delete", "pod", self._name, "--ignore-not-found", "--wait=false")
            say(f"deleted pod {self._name}")
        except KubectlError as error:
            warn(f"cannot delete the pod: {error}\nRun: {self._by_hand('delete', 'pod', self._name)}")

    def start(self, image: str, *, with_account: bool, timeout_s: float) -> None:
        manifest = pod.manifest(self._name, self._node, image, with_account=with_account)
        say(f"starting pod {self._name} on {self._node}")
        self._must_delete = True  # a create that is interrupted may still have gone through
        try:
            self._kubectl.run(
                "create", "--filename=-", "--validate=false", stdin=json.dumps(manifest).encode()
            )
        except KubectlError as error:
            self._must_delete = "forbidden" not in str(error).lower()
            raise UnreachableError(
                f"cannot create the pod: {error}\nIt needs a namespace that admits privileged pods: "
                "`kubectl apply -k deploy/access` in dialtrace's checkout makes one."
            ) from None
        self._await_running(timeout_s)

    def _await_running(self, timeout_s: float) -> None:
        deadline_s = time.monotonic() + timeout_s
        while True:
            found = self._kubectl.get("pod", self._name)
            if found is None:
                raise UnreachableError("something else deleted the pod before it started.")
            if reason := pod.why_it_cannot_start(found):
                raise UnreachableError(f"the pod cannot start on {self._node}: {reason}")
            if pod.is_running(found):
                return
            if time.monotonic() >= deadline_s:
                raise UnreachableError(
                    f"the pod did not start in {timeout_s:.0f} s: {self._last_word(found)}"
                )
            if self._stop.wait(POLL_S):
                raise UnreachableError(f"the pod had not started by the end: {self._last_word(found)}")

    def _last_word(self, found: dict[str, Any]) -> str:
        with suppress(KubectlError):
            selector = f"--field-selector=involvedObject.name={self._name}"
            if events := json.loads(self._kubectl.run("get", "events", selector, "--output=json"))["items"]:
                return pod.explained(events[-1])
        if found.get("status", {}).get("containerStatuses"):
            return "its container is still being created. A slow pull needs a longer --timeout."
        return f"the kubelet on {self._node} never took it up. It may be down or cut off."

    def run(self, invocation: Invocation) -> int:
        """On the user's own terminal or pipes. Returns dialtrace's exit code."""
        self.check_path()
        terminal = sys.stdin.isatty() and sys.stdout.isatty()
        exit_code = self.wait(self.attach(invocation, terminal=terminal))
        if invocation.output is not None:
            if self.bring_back(invocation.output):
                say(f"wrote {invocation.output}")
            else:
                warn(f"dialtrace wrote no file on the node, so {invocation.output} is not written")
        elif exit_code == 1:  # dialtrace's "found a fault", or kubectl's "lost the connection"
            self.check_path()
        return exit_code

    def check_path(self) -> None:
        try:
            self._kubectl.run(*self._exec("true"), timeout_s=ATTACH_TIMEOUT_S)
        except KubectlError as error:
            raise UnreachableError(
                f"cannot attach to the pod on {self._node}: {error}\n"
                "Attaching goes from the API server to that node's kubelet, as `kubectl logs` does, "
                "so this may be the very fault."
            ) from None

    def attach(
        self,
        invocation: Invocation,
        *,
        terminal: bool = False,
        stdout: IO[bytes] | None = None,
        stderr: int | None = None,
    ) -> subprocess.Popen[bytes]:
        # The container runtime says TERM=xterm, which would leave the TUI with 16 colours.
        colours = ["env", "TERM=xterm-256color"] if terminal and "256" in os.environ.get("TERM", "") else []
        script = f'mkdir -p {_REMOTE_FOLDER}; echo $$ > {_PID_FILE}; exec "$@"'
        # Under its own name, so that the files beside it get the names that readers will look for.
        arguments = invocation.writing_to(f"{_REMOTE_FOLDER}/{invocation.output and invocation.output.name}")
        remote = self._exec("sh", "-c", script, "sh", *colours, "dialtrace", *arguments, terminal=terminal)
        # On a terminal Ctrl-C travels to the node as a key. Off one it would only kill kubectl, so
        # kubectl is kept out of its way and the signal is passed on by hand.
        return subprocess.Popen(
            [*self._kubectl.argv, *remote],
            stdin=None if terminal else subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=not terminal,
        )

    def wait(self, attached: subprocess.Popen[bytes]) -> int:
        try:
            with suppress(KeyboardInterrupt):
                while not self._stop.is_set():
                    with suppress(subprocess.TimeoutExpired):
                        return attached.wait(POLL_S)
            with suppress(KubectlError, subprocess.TimeoutExpired):
                self._kubectl.run(*self._exec("sh", "-c", _INTERRUPT), timeout_s=ATTACH_TIMEOUT_S)
                return attached.wait(FINISH_TIMEOUT_S)
            return 128 + signal.SIGINT
        finally:
            attached.terminate()
            attached.wait()

    def bring_back(self, output: Path) -> bool:
        """False if dialtrace wrote nothing."""
        self._must_delete = False
        try:
            for _ in range(COPY_ATTEMPTS - 1):
                with suppress(DialtraceError):
                    return self._copy(output)
            return self._copy(output)
        except (DialtraceError, KeyboardInterrupt) as failure:
            fetch = self._by_hand("cp", f"{self._name}:{_REMOTE_FOLDER}", str(output.parent))
            raise DialtraceError(
                f"cannot bring the trace back: {str(failure) or 'interrupted'}\n"
                f"The pod is kept, since it has the only copy:\n"
                f"  {fetch}\n  {self._by_hand('delete', 'pod', self._name)}"
            ) from None

    def _copy(self, output: Path) -> bool:
        from dialtrace.store.lookups import lookups_beside

        listing = self._kubectl.run(*self._exec("sh", "-c", _FINISH_AND_LIST), timeout_s=FINISH_TIMEOUT_S)
        *entries, last = os.fsdecode(listing).split("\0")
        if last != "end":
            raise KubectlError("the list of files was cut short")
        checksums = {name: checksum for checksum, _, name in (entry.partition(" ") for entry in entries)}
        # The node does not get to choose what is written on this machine.
        wanted = [path for path in (Path(lookups_beside(str(output))), output) if path.name in checksums]
        for path in wanted:
            with atomic_output(path) as file:
                cat = self._exec("cat", f"{_REMOTE_FOLDER}/{path.name}")
                self._kubectl.run(*cat, stdout=file, timeout_s=COPY_TIMEOUT_S)
                # kubectl can exit with 0 after a stream was cut.
                with open(file.name, "rb") as copy:
                    if hashlib.file_digest(copy, "sha256").hexdigest() != checksums[path.name]:
                        raise KubectlError(f"the copy stopped after {copy.tell():,} bytes")
        self._must_delete = True
        return bool(wanted)

    def _exec(self, *command: str, terminal: bool = False) -> list[str]:
        return ["exec", *(["--stdin", "--tty"] if terminal else []), self._name, "--", *command]

    def _by_hand(self, *arguments: str) -> str:
        return shlex.join([*self._kubectl.argv, *arguments])
