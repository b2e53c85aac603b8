"""Declaring scenarios, finding them, and recording one into a folder."""

import gzip
import importlib
import pkgutil
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.lab import Lab
from tests.lab.tools import run
from tests.scenarios import faults
from tests.scenarios.stage import Setting, Stage
from tests.scenarios.truth import Truth


@dataclass(frozen=True)
class Scenario:
    name: str
    setting: Setting
    play: Callable[[Stage], Truth]

    def record(self, folder: Path) -> None:
        """Replace the folder, but only once tshark agrees that the capture shows the story."""
        with Lab() as lab:
            stage = Stage(lab, self.setting)
            truth = self.play(stage)
            first, *others = stage.captures.values()
            truth.verify(first.path)
            files = {
                f"{host.name if others else 'capture'}.{self._format}.gz": self._packed(capture.path)
                for host, capture in stage.captures.items()
            }
        vantage = " and ".join(host.name for host in stage.captures) + f"; `{first.command}`"
        files["truth.json"] = truth.as_json(vantage).encode()
        files["cluster.yaml"] = stage.manifests.as_yaml().encode()
        if not others:
            files["ip-addr.txt"] = stage.ip_addr.encode()
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)

    @property
    def _format(self) -> str:
        return "pcapng" if self.setting.pcapng else "pcap"

    def _packed(self, capture: Path) -> bytes:
        if self.setting.pcapng:
            run("editcap", "-F", "pcapng", capture, capture := capture.with_suffix(".pcapng"))
        return gzip.compress(capture.read_bytes(), mtime=0)


_DECLARED: dict[str, Scenario] = {}


def scenario(name: str, setting: Setting, **variation):
    """Declare that the function, given the variation, plays the recording of this name."""

    def declare(play):
        assert name not in _DECLARED, f"two scenarios are called {name}"
        _DECLARED[name] = Scenario(name, setting, partial(play, **variation))
        return play

    return declare


def scenarios() -> dict[str, Scenario]:
    for module in pkgutil.iter_modules(faults.__path__):
        importlib.import_module(f"{faults.__name__}.{module.name}")
    return dict(sorted(_DECLARED.items()))
