"""The recorded incidents that ship with dialtrace."""

import json
from dataclasses import dataclass
from pathlib import Path

from dialtrace.cluster.options import ContextOptions
from dialtrace.errors import DialtraceError
from dialtrace.manual import did_you_mean, shipped

DEFAULT_ID = "lb-hairpin"
_RECORDED = ("*.pcap*", "*.parquet", "*.log")


@dataclass(frozen=True)
class Demo:
    id: str
    story: str
    fault: str | None  # None for a healthy look-alike
    folder: Path

    @property
    def inputs(self) -> list[str]:
        """As `replay` takes them. Where there are several captures, each is named after its node."""
        captures = sorted(path for pattern in _RECORDED for path in self.folder.glob(pattern))
        if len(captures) == 1:
            return [str(captures[0])]
        return [f"{capture.name.partition('.')[0]}={capture}" for capture in captures]

    @property
    def context(self) -> ContextOptions:
        cluster, addresses = self.folder / "cluster.yaml", self.folder / "ip-addr.txt"
        return ContextOptions(
            cluster=(str(cluster),) if cluster.exists() else (),
            addresses=str(addresses) if addresses.exists() else None,
        )


def demos() -> list[Demo]:
    """A capture's folder has a truth.json. A log's, or a live trace's in live-ID/, has a demo.json."""
    folder = shipped("pcaps", "pcaps")
    described = [*folder.glob("*/truth.json"), *folder.glob("*/demo.json")]
    return sorted(map(_demo, described), key=lambda demo: demo.id)


def find_demo(wanted: str) -> Demo:
    known = {demo.id: demo for demo in demos()}
    if wanted in known:
        return known[wanted]
    raise DialtraceError(
        f"no bundled incident is called {wanted!r}.{did_you_mean(wanted, known)} "
        "`dialtrace demo --list` lists them."
    )


def _demo(description: Path) -> Demo:
    fields, folder = json.loads(description.read_text(encoding="utf-8")), description.parent
    return Demo(folder.name.removeprefix("live-"), fields["story"], fields["fault"], folder)
