"""Recorded incidents on disk, as arguments for the command line."""

import json
from dataclasses import dataclass
from pathlib import Path

from tests.lab.tools import REPOSITORY

PCAPS = REPOSITORY / "pcaps"


@dataclass(frozen=True)
class Recording:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def truth(self) -> dict:
        return json.loads((self.folder / "truth.json").read_text())

    @property
    def captures(self) -> list[Path]:
        return sorted(self.folder.glob("*.pcap*"))

    @property
    def inputs(self) -> list[str]:
        """The capture, or NODE=FILE for each of several."""
        if len(self.captures) == 1:
            return [str(self.captures[0])]
        return [f"{path.name.partition('.')[0]}={path}" for path in self.captures]

    @property
    def context(self) -> list[str]:
        flags = ["--cluster", str(self.folder / "cluster.yaml")]
        addresses = self.folder / "ip-addr.txt"
        return [*flags, "--addresses", str(addresses)] if addresses.exists() else flags


def recordings_in(directory: Path) -> list[Recording]:
    return [Recording(truth.parent) for truth in sorted(directory.glob("*/truth.json"))]


RECORDINGS = recordings_in(PCAPS)
_SHARED = REPOSITORY.parent / "shared"
SHARED_INCIDENTS = recordings_in(_SHARED / "incidents")
SHARED_CASES = [
    each for name in ("verdict", "depth", "plumbing") for each in recordings_in(_SHARED / "cases" / name)
]
