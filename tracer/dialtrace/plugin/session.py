"""One visit to a node: start the pod, run dialtrace in it, bring the file back, delete the pod."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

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

_REMOTE_OUTPUT = "/tmp/trace.parquet"
_PID_FILE = "/tmp/dialtrace.pid"
_NO_SUCH_FILE = 66  # EX_NOINPUT, which kubectl never exits with itself
_PARQUET_MAGIC = b"PAR1"


class UnreachableError(DialtraceError):
    """The cluster cannot get us onto the node, but SSH might."""


class Session:
    """A context manager: the pod is deleted on the way out, unless it holds the only copy of a trace."""

    def __init__(self, kubectl: Kubectl, node: str) -> None:
        self._kubectl, self._node = kubectl, node
        self._name = pod.pod_name(node)
        self._must_delete = False

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        if not self._must_delete:
            return
        # One more Ctrl-C must not leave a privileged pod behind. kubectl inherits the ignoring.
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        handlers = {number: signal.signal(number, signal.SIG_IGN) for number in numbers}
        try:
            self._kubectl.run("delete", "pod", self._name, "--ignore-not-found", "--wait=false")
            say(f"deleted pod {self._name}")
        except KubectlError as error:
            warn(f"cannot delete the pod: {error}\nRun: {self._by_hand('delete', 'pod', self._name)}")
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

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
            time.sleep(POLL_S)

    def _last_word(self, found: dict[str, Any]) -> str:
        with suppress(KubectlError):
            selector = f"--field-selector=involvedObject.name={self._name}"
            if events := json.loads(self._kubectl.run("get", "events", selector, "--output=json"))["items"]:
                return pod.explained(events[-1])
        if found.get("status", {}).get("containerStatuses"):
            return "its container is still being created. A slow pull needs a longer --timeout."
        return f"the kubelet on {self._node} never took it up. It may be down or cut off."

    def run(self, invocation: Invocation) -> int:
        """dialtrace's exit code."""
        self._check_path()
        exit_code = self._attach(invocation.writing_to(_REMOTE_OUTPUT))
        if invocation.output is not None:
            self._bring_back(invocation.output)
        elif exit_code == 1:  # dialtrace's "found a fault", or kubectl's "lost the connection"
            self._check_path()
        return exit_code

    def _check_path(self) -> None:
        try:
            self._kubectl.run(*self._exec("true"), timeout_s=ATTACH_TIMEOUT_S)
        except KubectlError as error:
            raise UnreachableError(
                f"cannot attach to the pod on {self._node}: {error}\n"
                "Attaching goes from the API server to that node's kubelet, as `kubectl logs` does, "
                "so this may be the very fault."
            ) from None

    def _attach(self, arguments: Sequence[str]) -> int:
        terminal = sys.stdin.isatty() and sys.stdout.isatty()
        # The container runtime says TERM=xterm, which would leave the TUI with 16 colours.
        colours = ["env", "TERM=xterm-256color"] if terminal and "256" in os.environ.get("TERM", "") else []
        script = f'echo $$ > {_PID_FILE}; exec "$@"'
        remote = self._exec("sh", "-c", script, "sh", *colours, "dialtrace", *arguments, terminal=terminal)
        # On a terminal Ctrl-C travels to the node as a key. Off one it would only kill kubectl, so
        # kubectl is kept out of its way and the signal is passed on by hand.
        attached = subprocess.Popen(
            [*self._kubectl.argv, *remote],
            stdin=None if terminal else subprocess.DEVNULL,
            start_new_session=not terminal,
        )
        try:
            return attached.wait()
        except KeyboardInterrupt:
            with suppress(KubectlError, subprocess.TimeoutExpired):
                interrupt = self._exec("sh", "-c", f"kill -INT $(cat {_PID_FILE})")
                self._kubectl.run(*interrupt, timeout_s=ATTACH_TIMEOUT_S)
                return attached.wait(FINISH_TIMEOUT_S)
            return 128 + signal.SIGINT
        finally:
            attached.terminate()
            attached.wait()

    def _bring_back(self, output: Path) -> None:
        for _ in range(COPY_ATTEMPTS):
            try:
                self._copy(output)
            except DialtraceError as error:
                if isinstance(error, KubectlError) and error.exit_code == _NO_SUCH_FILE:
                    warn(f"dialtrace wrote no file on the node, so {output} is not written")
                    return
                failure = error
            else:
                say(f"wrote {output}")
                return
        self._must_delete = False
        raise DialtraceError(
            f"cannot bring the trace back: {failure}\nThe pod is kept, since it has the only copy:\n"
            f"  {self._by_hand(*self._exec('cat', _REMOTE_OUTPUT))} > {shlex.quote(str(output))}\n"
            f"  {self._by_hand('delete', 'pod', self._name)}"
        )

    def _copy(self, output: Path) -> None:
        script = f"test -f {_REMOTE_OUTPUT} || exit {_NO_SUCH_FILE}; cat {_REMOTE_OUTPUT}"
        with atomic_output(output) as file:
            self._kubectl.run(*self._exec("sh", "-c", script), stdout=file, timeout_s=COPY_TIMEOUT_S)
            # kubectl can exit with 0 after a stream was cut. Parquet ends with its magic.
            written = Path(file.name).stat().st_size
            with open(file.name, "rb") as copy:
                copy.seek(max(written - len(_PARQUET_MAGIC), len(_PARQUET_MAGIC)))
                if copy.read() != _PARQUET_MAGIC:
                    raise KubectlError(f"the copy stopped after {written:,} bytes")

    def _exec(self, *command: str, terminal: bool = False) -> list[str]:
        return ["exec", *(["--stdin", "--tty"] if terminal else []), self._name, "--", *command]

    def _by_hand(self, *arguments: str) -> str:
        return shlex.join([*self._kubectl.argv, *arguments])
