"""What dialtrace makes of an episode's evidence, through the command line."""

import json
import shutil
from concurrent.futures import Executor, Future
from contextlib import suppress
from datetime import datetime

from tests.lab import tools
from tests.testbed.episodes import Episode
from tests.testbed.node import VENV_BIN, Node, wait_until
from tests.testbed.witness import EVIDENCE, Evidence, play
from tests.testbed.workloads import RECORDING

FILES = {"capture": "capture.pcap.gz", "live": "live.parquet"}


def diagnose(*arguments) -> dict:
    done = tools.run(VENV_BIN / "dialtrace", "diagnose", "-o", "json", *arguments, check=False, timeout=300)
    assert done.returncode in (0, 1, 3), done.stderr
    return json.loads(done.stdout)


def faults_in(diagnosis: dict) -> list[dict]:
    return [finding for finding in diagnosis["findings"] if finding["severity"] == "fault"]


def blamed(finding: dict) -> set[str]:
    return {culprit["address"] for culprit in finding["culprits"]}


class Hearings:
    """Plays each episode once. Its evidence is judged in the background, while the next one plays."""

    def __init__(self, background: Executor) -> None:
        self._background = background
        self._played: dict[str, Evidence | Exception] = {}
        self._verdicts: dict[tuple[str, str, Node], Future] = {}

    def play(self, episode: Episode) -> Evidence:
        if episode.name not in self._played:
            try:
                self._played[episode.name] = evidence = play(episode)
            except Exception as error:
                self._played[episode.name] = error
                raise
            for node in episode.seen_from:
                for source, name in FILES.items():
                    arguments = [evidence.folder / node.name / name, *evidence.context(node)]
                    self._verdicts[episode.name, source, node] = self._background.submit(diagnose, *arguments)
        if isinstance(played := self._played[episode.name], Exception):
            raise played
        return played

    def verdict(self, episode: Episode, source: str, node: Node) -> dict:
        evidence = self.play(episode)
        if source == "recording":
            return _from_the_recording(evidence, node)
        return self._verdicts[episode.name, source, node].result()


def from_the_logs(evidence: Evidence) -> dict:
    """Every component's on every node, and what kubectl told the user."""
    logs = [
        f"{folder.parent.name}={folder}" for folder in evidence.folder.glob("*/logs") if any(folder.iterdir())
    ]
    complaints = [path for path in [evidence.folder / "kubectl.log"] if path.stat().st_size]
    return diagnose(
        *logs, *complaints, f"--cluster={evidence.folder / 'cluster.yaml'}", *evidence.episode.flags
    )


def await_recorded(evidence: Evidence, node: Node) -> None:
    until_s = datetime.fromisoformat(evidence.until).timestamp()
    wait_until(
        lambda: any(
            each.stat().st_mtime > until_s + 2 for each in (node.folder / RECORDING).glob("*.parquet")
        ),
        f"the recorder on {node.name} to finish a segment",
    )


def _from_the_recording(evidence: Evidence, node: Node) -> dict:
    """The DaemonSet's, afterwards, narrowed to the time of the episode."""
    await_recorded(evidence, node)
    # The node's own goes with the cluster.
    with suppress(shutil.Error):  # the recorder may replace a file meanwhile
        shutil.copytree(node.folder / RECORDING, EVIDENCE / "recordings" / node.name, dirs_exist_ok=True)
    window = [f"--since={evidence.since}", f"--until={evidence.until}"]
    return diagnose(node.folder / RECORDING, *window, *evidence.context(node))
