"""Turn what follows `--` into the command to run on each node, and the one that joins their traces here."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from dialtrace.errors import DialtraceError
from dialtrace.files import check_writable

RECORDING = "/host/var/lib/dialtrace"  # the DaemonSet's, as a debug pod sees it
_TAKE_A_NODE = ("live", "record", "check")
_WRITE, _OUTPUT = ("-w", "--write"), ("-o", "--output")
_CONTEXT_FILES = ("--cluster", "--kubeconfig", "--addresses")
_CONTEXT_FACTS = ("--vip", "--server-count")
_ROW_OUTPUTS = ("tui", "table", "json", "none")
_VERDICT_OUTPUTS = ("text", "json", "markdown", "html")


@dataclass(frozen=True)
class Invocation:
    arguments: tuple[str, ...]  # without `-w`
    output: Path | None  # where the `-w` file is to land on this machine

    def writing_to(self, remote_path: str) -> tuple[str, ...]:
        return (*self.arguments, "-w", remote_path) if self.output else self.arguments


@dataclass(frozen=True)
class SplitCommand:
    """Each node writes its rows, and this machine reads them together."""

    on_each_node: tuple[str, ...]
    command: str  # replay or diagnose
    shown_as: str
    context: tuple[str, ...]
    output: Path | None

    @property
    def is_live(self) -> bool:
        return self.on_each_node[0] == "live"

    @property
    def has_objects(self) -> bool:
        return bool({"--cluster", "--kubeconfig"} & {*self.context})


def _taken(words: list[str], flags: Collection[str]) -> list[tuple[str, str]]:
    """Remove these flags from `words`, in every spelling, and return each with its value."""
    kept, found = [], []
    rest = iter(words)
    for word in rest:
        flag, value = word.partition("=")[::2] if word.startswith("--") else (word[:2], word[2:])
        if flag in flags:
            found.append((flag, next(rest, "") if word == flag else value))
        else:
            kept.append(word)
    words[:] = kept
    return found


def _with_command(arguments: Sequence[str]) -> list[str]:
    return list(arguments) if arguments and not arguments[0].startswith("-") else ["live", *arguments]


def _output_file(words: list[str]) -> Path | None:
    if not (given := _taken(words, _WRITE)):
        return None
    name = given[-1][1]
    if not name or name.startswith("-"):
        raise DialtraceError("-w needs the name of a file. For rows on stdout, use -o json.")
    check_writable(Path(name))
    return Path(name)


def parse(node: str, arguments: Sequence[str]) -> Invocation:
    """With no subcommand it is `live`. A `-w` file is written in the pod, to be brought back."""
    words = _with_command(arguments)
    if words[0] in _TAKE_A_NODE and not any(word.partition("=")[0] == "--node" for word in words):
        words += ["--node", node]
    output = _output_file(words)
    return Invocation(tuple(words), output)


def plan_join(arguments: Sequence[str], *, recorded: bool, on_terminal: bool) -> SplitCommand | None:
    """None for a command that makes no trace to join, which each node then answers by itself."""
    words = _with_command(arguments)
    if recorded:
        if words[0] not in ("live", "replay", "diagnose"):
            raise DialtraceError(f"--recorded goes with replay or diagnose, not with {words[0]}.")
        words.insert(1, RECORDING)
    command, *words = words
    output = _output_file(words)
    if _taken(words, ["--node"]):
        raise DialtraceError("each node's trace takes that node's name. Leave --node out.")
    if command not in ("live", "replay", "diagnose"):
        if output:
            raise DialtraceError(f"`{command} -w` takes one node at a time.")
        return None
    default = "tui" if on_terminal and command != "diagnose" else "text"
    *_, shown_as = default, *(value for _, value in _taken(words, _OUTPUT))
    offered = _VERDICT_OUTPUTS if command == "diagnose" else (*_ROW_OUTPUTS, *_VERDICT_OUTPUTS)
    if shown_as not in offered:
        raise DialtraceError(f"-o takes one of {', '.join(dict.fromkeys(offered))}; not '{shown_as}'.")
    if shown_as == "tui" and not on_terminal:
        raise DialtraceError("the TUI needs a terminal. Use -o text, table or json.")
    files = _taken(words, _CONTEXT_FILES)
    for flag, name in files:
        if not Path(name).expanduser().exists():
            raise DialtraceError(
                f"{flag}: there is no '{name}' on this machine, where the traces are joined."
            )
    context = [word for pair in (*files, *_taken(list(words), _CONTEXT_FACTS)) for word in pair]
    return SplitCommand(
        on_each_node=("live" if command == "live" and not recorded else "replay", *words, "-o", "none"),
        command="replay" if command != "diagnose" and shown_as in _ROW_OUTPUTS else "diagnose",
        shown_as=shown_as,
        context=tuple(context),
        output=output,
    )
