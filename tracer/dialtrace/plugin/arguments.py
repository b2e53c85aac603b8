"""Turn what follows `--` into the command to run on the node."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dialtrace.errors import DialtraceError
from dialtrace.files import check_writable

_TAKE_A_NODE = ("live", "record", "check")


@dataclass(frozen=True)
class Invocation:
    arguments: tuple[str, ...]  # without `-w`
    output: Path | None  # where the `-w` file is to land on this machine

    def writing_to(self, remote_path: str) -> tuple[str, ...]:
        return (*self.arguments, "-w", remote_path) if self.output else self.arguments


def parse(node: str, arguments: Sequence[str]) -> Invocation:
    """With no subcommand it is `live`. A `-w` file is written in the pod, to be brought back."""
    typed = list(arguments) if arguments and not arguments[0].startswith("-") else ["live", *arguments]
    if typed[0] in _TAKE_A_NODE and not any(word.partition("=")[0] == "--node" for word in typed):
        typed += ["--node", node]
    kept, name = [], None
    words = iter(typed)
    for word in words:
        if word in ("-w", "--write"):
            name = next(words, "")
        elif word.startswith(("-w", "--write=")):
            name = word.removeprefix("--write=" if word.startswith("--") else "-w")
        else:
            kept.append(word)
    if name is None:
        return Invocation(tuple(kept), None)
    if not name or name.startswith("-"):
        raise DialtraceError("-w needs the name of a file. For rows on stdout, use -o json.")
    check_writable(Path(name))
    return Invocation(tuple(kept), Path(name))
