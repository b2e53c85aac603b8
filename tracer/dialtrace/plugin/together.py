"""Running dialtrace on several nodes at once. One that cannot be reached does not stop the others."""

import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import IO

from dialtrace.cli.console import say, warn
from dialtrace.cli.outputs import stop_on_signals
from dialtrace.errors import DialtraceError
from dialtrace.plugin.access import Access
from dialtrace.plugin.arguments import Invocation
from dialtrace.plugin.kubectl import KubectlError
from dialtrace.plugin.session import POLL_S, Session, UnreachableError
from dialtrace.plugin.ssh import over_ssh

STRAGGLERS_S = 10.0  # how long a node that is ready waits for the rest, so that the traces overlap
RETRY_ATTACH_S = 2.0


@dataclass(frozen=True)
class NodeResult:
    exit_code: int
    printed: bytes


class _Party:
    """Where each node has got to."""

    def __init__(self, size: int, stop: threading.Event) -> None:
        self.stop = stop
        self._changed = threading.Condition()
        self._size = size
        self._arrived: set[str] = set()  # ready, or known to be in trouble
        self._running: set[str] = set()
        self._started = False

    def arrive(self, node: str) -> None:
        with self._changed:
            self._arrived.add(node)
            self._changed.notify_all()

    def begin(self, node: str) -> None:
        with self._changed:
            self._running.add(node)
            self._started = True
            self.arrive(node)
            self._changed.wait_for(self._all_arrived, STRAGGLERS_S)

    def leave(self, node: str, *, stop_if_last: bool) -> None:
        with self._changed:
            self._running.discard(node)
            self.arrive(node)
            if stop_if_last and self._started and not self._running:
                self.stop.set()

    def others_run(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._started or self._all_arrived(), STRAGGLERS_S)
            return bool(self._running)

    def _all_arrived(self) -> bool:
        return len(self._arrived) == self._size or self.stop.is_set()


def run_together(
    access: Access, invocations: Mapping[str, Invocation], *, live: bool
) -> dict[str, NodeResult]:
    """The nodes that ran it and gave up their file, if they had one. What befell the others has been said.

    A `live` trace is of no use once the others are over, so then they do not wait for it.
    """
    access = replace(access, kubectl=replace(access.kubectl, hears_signals=False))
    with stop_on_signals() as stop, ThreadPoolExecutor(len(invocations)) as pool:
        party = _Party(len(invocations), stop)
        visits = {
            node: pool.submit(_visit, access, node, each, party, live) for node, each in invocations.items()
        }
        while not all(visit.done() for visit in visits.values()):
            time.sleep(POLL_S / 5)  # signal handlers run only while this thread does
    return {node: result for node, visit in visits.items() if (result := visit.result())}


def _visit(access: Access, node: str, invocation: Invocation, party: _Party, live: bool) -> NodeResult | None:
    try:
        with Session(access.kubectl, node, party.stop) as session, tempfile.TemporaryFile() as printed:
            try:
                session.start(access.image, with_account=access.with_account, timeout_s=access.timeout_s)
                _reach(session, node, party, keep_trying=live)
                party.begin(node)
                if party.stop.is_set():
                    raise DialtraceError("it was stopped before it began.")
                attached = session.attach(invocation, stdout=printed, stderr=subprocess.PIPE)
                relay = threading.Thread(target=_relay, args=(node, attached.stderr), daemon=True)
                relay.start()
                exit_code = session.wait(attached)
                relay.join(POLL_S)
            finally:
                party.leave(node, stop_if_last=live)
            if invocation.output and not session.bring_back(invocation.output):
                raise DialtraceError(f"dialtrace exited with {exit_code} and wrote no trace.")
            printed.seek(0)
            return NodeResult(exit_code, printed.read())
    except (KubectlError, UnreachableError) as error:
        warn(f"{node}: {error}\n{over_ssh(node, access.image, invocation)}")
    except DialtraceError as error:
        warn(f"{node}: {error}")
    return None


def _reach(session: Session, node: str, party: _Party, *, keep_trying: bool) -> None:
    """The next try may go through another API server, and each one that fails is in the others' traces."""
    while True:
        try:
            return session.check_path()
        except UnreachableError:
            party.arrive(node)
            if not (keep_trying and party.others_run()) or party.stop.wait(RETRY_ATTACH_S):
                raise


def _relay(node: str, lines: IO[bytes]) -> None:
    with lines:
        for line in lines:
            say(f"{node}: {line.decode(errors='replace').rstrip()}")
