"""The recorded incidents that ship with dialtrace."""

import difflib
import json
from dataclasses import dataclass
from pathlib import Path

from dialtrace.cluster.options import ContextOptions
from dialtrace.errors import DialtraceError

DEFAULT_ID = "lb-hairpin"

_PACKAGE = Path(__file__).resolve().parent
# A build copies pcaps/ into the package. An editable install finds it in the checkout.
_PLACES = (_PACKAGE / "pcaps", _PACKAGE.parent.parent / "pcaps")


@dataclass(frozen=True)
class Demo:
    id: str
    story: str
    fault: str | None  # None for a healthy look-alike
    folder: Path

    @property
    def inputs(self) -> list[str]:
        """As `replay` takes them. Where there are several captures, each is named after its node."""
        captures = sorted(self.folder.glob("*.pcap*"))
        if len(captures) == 1:
            return [str(captures[0])]
        return [f"{capture.name.partition('.')[0]}={capture}" for capture in captures]

    @property
    def context(self) -> ContextOptions:
        addresses = self.folder / "ip-addr.txt"
        return ContextOptions(
            cluster=(str(self.folder / "cluster.yaml"),),
            addresses=str(addresses) if addresses.exists() else None,
        )


def demos() -> list[Demo]:
    for place in _PLACES:
        if truths := sorted(place.glob("*/truth.json")):
            return [_demo(truth) for truth in truths]
    raise DialtraceError(f"the bundled incidents are missing from {_PLACES[0]}. Install dialtrace again.")


def find_demo(wanted: str) -> Demo:
    known = {demo.id: demo for demo in demos()}
    if wanted in known:
        return known[wanted]
    close = [each for each in known if wanted and wanted in each] or difflib.get_close_matches(wanted, known)
    hint = f" Did you mean {close[0]}?" if close else ""
    raise DialtraceError(
        f"no bundled incident is called {wanted!r}.{hint} `dialtrace demo --list` lists them."
    )


def _demo(truth_path: Path) -> Demo:
    truth = json.loads(truth_path.read_text(encoding="utf-8"))
    return Demo(truth_path.parent.name, truth["story"], truth["fault"], truth_path.parent)
