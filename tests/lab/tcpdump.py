"""tcpdump on a lab host."""

import re
import signal
import subprocess
import time
from pathlib import Path
from typing import TYPE_CHECKING

from tests.lab.tools import LabError

if TYPE_CHECKING:
    from tests.lab.host import Host

# In immediate mode every packet takes a slot of the snap length, so a burst needs a large ring.
_RING_KIB = 16384
_POLL_S = 0.05


class Capture:
    """Listening by the time it is constructed. Stopping it raises if any packet was dropped."""

    def __init__(
        self,
        host: "Host",
        path: Path,
        interface: str,
        snap_bytes: int,
        link_type: str | None,
        expression: str,
    ) -> None:
        self.path = Path(path)
        options = ["-n", "-i", interface, "-s", str(snap_bytes), *(["-y", link_type] if link_type else [])]
        self.command = " ".join(["tcpdump", *options, "-w", "FILE", expression]).strip()
        # Changing user would cancel the parent-death signal. Writing to stdout keeps tcpdump's
        # AppArmor profile from having a say in the file's name.
        plumbing = ["-Z", "root", "--immediate-mode", "-U", "-B", _RING_KIB, "-w", "-"]
        with self.path.open("wb") as output:
            self.process = host.spawn(
                "tcpdump", *options, *plumbing, expression, stdout=output, stderr=subprocess.PIPE, text=True
            )
        said = ""
        while "listening on" not in said:
            line = self.process.stderr.readline()
            if not line:
                raise LabError(f"tcpdump did not start on {host.name}: {said}")
            said += line

    def stop(self) -> None:
        if self.process.poll() is not None:
            return
        self._let_it_catch_up()
        self.process.send_signal(signal.SIGINT)
        _, statistics = self.process.communicate(timeout=30)
        dropped = re.search(r"(\d+) packets? dropped by kernel", statistics)
        if dropped is None or int(dropped[1]):
            raise LabError(f"{self.path} is incomplete: {statistics}")

    def _let_it_catch_up(self) -> None:
        """A signal makes tcpdump abandon its ring, so wait until it sleeps with nothing to read."""
        state = Path("/proc", str(self.process.pid), "stat")
        for _ in range(100):
            time.sleep(_POLL_S)
            if state.read_text().rpartition(")")[2].split()[0] == "S":
                return

    def __enter__(self) -> "Capture":
        return self

    def __exit__(self, *exception) -> None:
        self.stop()
