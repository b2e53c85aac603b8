"""Turn INPUT arguments into traces. The type of a file comes from its content, never its name."""

from __future__ import annotations

import glob
import os
import re
import stat
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

from dialtrace.errors import DialtraceError
from dialtrace.inputs.content import Content, relay, sniff, spool
from dialtrace.inputs.traces import Inputs, Trace, TraceKind

if TYPE_CHECKING:
    from dialtrace.cluster.model import Cluster
    from dialtrace.store.segment import Segment

_STDIN = "-"
_LOOKUPS = ".lookups"
_LABELLED = re.compile(r"(\w[\w.:-]*)=(.+)", re.DOTALL)
_URL = re.compile(r"[a-z][a-z0-9+]*://")
_WILDCARD = re.compile(r"[*?[]")
_KINDS = "Give a capture, a dialtrace Parquet file, a recording, or logs."


def resolve(arguments: Sequence[str]) -> Inputs:
    """Each argument is `[NODE=]` and then a file, a directory, a glob, an s3:// address or `-`."""
    found = _Found()
    for argument in arguments:
        node, target = _split_label(argument)
        if target.startswith("s3://"):
            found.add_remote(node, target)
            continue
        for path in _matches(target):
            found.add_local(node, _beside(path))
    return found.inputs()


def _split_label(argument: str) -> tuple[str | None, str]:
    labelled = _LABELLED.fullmatch(argument)
    # A file that exists wins: `node=master-0` is a directory in an uploaded recording.
    if labelled is None or os.path.lexists(argument) or glob.glob(argument):
        return None, argument
    return labelled[1], labelled[2]


def _matches(target: str) -> list[str]:
    if target == _STDIN or os.path.lexists(target):
        return [target]
    if _URL.match(target):
        raise DialtraceError(f"cannot read {target}: only s3:// addresses are supported. Download it first.")
    target = os.path.expanduser(target)  # shells leave the tilde in NODE=~/file
    if not _WILDCARD.search(target):
        return [target]
    if paths := sorted(glob.glob(target, recursive=True)):
        return paths
    raise DialtraceError(f"cannot read {target}: no file has that name or matches it. Check the path.")


def _beside(path: str) -> str:
    """A file of lookups, which a glob may have matched, stands for the connects beside it."""
    folder, name = os.path.split(path)
    if name.endswith(_LOOKUPS):
        for stem in (name, name.removeprefix("_")):
            if os.path.isfile(connects := os.path.join(folder, stem.removesuffix(_LOOKUPS))):
                return connects
    return path


def _cannot_read(name: str, error: OSError) -> DialtraceError:
    advice = "Check its permissions." if isinstance(error, PermissionError) else "Check the path."
    return DialtraceError(f"cannot read {name}: {(error.strerror or str(error)).lower()}. {advice}")


def _empty(name: str) -> DialtraceError:
    return DialtraceError(f"cannot read {name}: it is empty. {_KINDS}")


def _is_named_as_segment(path: str) -> bool:
    from dialtrace.store.segment import segment_named

    return segment_named(path) is not None


def _files_under(directory: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        # A recording on a volume of its own sits beside this, which only root can list.
        if os.path.basename(error.filename) != "lost+found":
            raise _cannot_read(error.filename, error)

    for folder, folders, names in os.walk(directory, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (os.path.join(folder, name) for name in sorted(names) if not name.startswith("."))


class _Found:
    """Files so far, grouped into traces."""

    def __init__(self) -> None:
        self._labels: dict[Hashable, str | None] = {}
        self._captures: dict[str | None, list[str]] = {}
        self._texts: dict[str | None, list[str]] = {}
        self._segments: dict[tuple[str | None, str], list[Segment]] = {}
        self._empty: list[tuple[str | None, str]] = []
        self._parquet: list[Trace] = []
        self._bundled: list[Trace] = []
        self._contexts: list[Cluster] = []
        self._files: list[Path] = []
        self._aliases: dict[str, tuple[str, IO[bytes]]] = {}

    def inputs(self) -> Inputs:
        for node, path in self._empty:
            # tcpdump leaves one if it is stopped as it rotates. The capture reader warns of that.
            if node in self._captures:
                self._captures[node].append(path)
            elif node not in self._texts:
                raise _empty(path)
        traces = [Trace(TraceKind.CAPTURE, node, tuple(paths)) for node, paths in self._captures.items()]
        traces += [Trace(TraceKind.TEXT, node, tuple(paths)) for node, paths in self._texts.items()]
        traces += self._parquet
        for (node, _), segments in self._segments.items():
            folders = tuple(dict.fromkeys(os.path.dirname(each.location) or "." for each in segments))
            traces.append(Trace(TraceKind.RECORDING, node, folders, tuple(segments)))
        traces = [self._with_aliases(trace) for trace in traces] + self._bundled
        captures = {t.node: t.locations for t in traces if t.kind is TraceKind.CAPTURE and not t.aliases}
        return Inputs(tuple(traces), tuple(self._files), captures, tuple(self._contexts))

    def _with_aliases(self, trace: Trace) -> Trace:
        aliased = [location for location in trace.locations if location in self._aliases]
        return replace(
            trace,
            aliases=tuple((location, self._aliases[location][0]) for location in aliased),
            descriptors=tuple(self._aliases[location][1] for location in aliased),
        )

    def add_local(self, node: str | None, path: str) -> None:
        name = "standard input" if path == _STDIN else path
        try:
            status = os.fstat(0) if path == _STDIN else os.stat(path)
            if stat.S_ISDIR(status.st_mode) and path != _STDIN:
                self._add_directory(node, path)
            elif self._is_new((status.st_dev, status.st_ino), node, name):
                self._add_file(node, path, name, regular=stat.S_ISREG(status.st_mode))
        except OSError as error:
            raise _cannot_read(name, error) from error

    def add_remote(self, node: str | None, address: str) -> None:
        from dialtrace.inputs.remote import objects_at

        for location, named in objects_at(address):
            if self._is_new(location, node, location):
                self._add_parquet(node, location, optional=not named)

    def _is_new(self, identity: Hashable, node: str | None, name: str) -> bool:
        if identity not in self._labels:
            self._labels[identity] = node
            return True
        if (earlier := self._labels[identity]) != node:
            nodes = " and ".join(label or "no node" for label in (earlier, node))
            raise DialtraceError(f"{name} is given twice, for {nodes}. Give each node its own file.")
        return False

    def _add_file(self, node: str | None, path: str, name: str, *, regular: bool) -> None:
        # Standard input is duplicated now, because the TUI will put the keyboard in its place.
        file = open(os.dup(0) if path == _STDIN else path, "rb", buffering=0)  # noqa: SIM115
        if file.isatty():
            file.close()
            raise DialtraceError(
                f"{name} is a terminal. Pipe a capture in: tcpdump -U -w - | dialtrace replay -"
            )
        if regular:
            self._files.append(Path("/dev/stdin" if path == _STDIN else path))
        content, head = sniff(file)
        if content is Content.EMPTY:
            file.close()
            if not regular or path == _STDIN:
                raise _empty(name)
            if _is_named_as_segment(path):
                self._add_parquet(node, path, optional=True)
            else:
                self._empty.append((node, path))
            return
        if content is Content.BUNDLE:
            from dialtrace.inputs.bundle import read_bundle

            with file if regular else spool(head, file, name) as whole:
                trace, cluster = read_bundle(whole, name, node)
            self._bundled += [trace] if trace else []
            self._contexts.append(cluster)
            return
        is_parquet = content in (Content.PARQUET, Content.PACKED_PARQUET)
        if regular and path != _STDIN and content is not Content.PACKED_PARQUET:
            file.close()
        else:
            stand_in = spool(head, file, name) if is_parquet else relay(head, file)
            path = f"/dev/fd/{stand_in.fileno()}"
            self._aliases[path] = name, stand_in
        if is_parquet:
            self._add_parquet(node, path, optional=False)
        elif content is Content.TEXT:
            self._texts.setdefault(node, []).append(path)
        else:  # the capture reader knows foreign formats by name
            self._captures.setdefault(node, []).append(path)

    def _add_directory(self, node: str | None, directory: str) -> None:
        """Notes and YAML beside a trace are passed over. A dump, or a folder with no trace, is text."""
        from dialtrace.inputs.bundle import MANIFEST, read_context
        from dialtrace.logs.recognise import is_dump

        paths = list(_files_under(directory))
        if not paths:
            raise DialtraceError(f"{directory} holds no capture, Parquet file or finished segment. {_KINDS}")
        recordings = len(self._segments)
        taken = [self._add_member(node, path) for path in paths]
        if len(self._segments) > recordings:
            return
        if os.path.join(directory, MANIFEST) in paths:
            self._contexts.append(read_context(Path(directory), directory))
        elif (not any(taken) or is_dump(directory)) and self._is_new(
            os.path.realpath(directory), node, directory
        ):
            self._files += map(Path, paths)
            self._texts.setdefault(node, []).append(directory)

    def _add_member(self, node: str | None, path: str) -> bool:
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode) or path.endswith(_LOOKUPS):
                return False
            content = Content.PARQUET  # a damaged segment must be reported, not taken for a note
            if not path.endswith(".parquet"):
                with open(path, "rb", buffering=0) as file:
                    content, _ = sniff(file)
        except FileNotFoundError:
            return False  # the recorder has just pruned it
        except OSError as error:
            raise _cannot_read(path, error) from error
        # A bundle beside a trace was most likely made from it.
        if content in (Content.EMPTY, Content.TEXT, Content.BUNDLE, Content.OTHER):
            return False
        if self._is_new((status.st_dev, status.st_ino), node, path):
            if content is Content.PARQUET:
                self._files.append(Path(path))
                self._add_parquet(node, path, optional=True)
            else:
                self._add_file(node, path, path, regular=True)
        return True

    def _add_parquet(self, node: str | None, location: str, *, optional: bool) -> None:
        from dialtrace.store.segment import segment_at

        try:
            segment = None if location in self._aliases else segment_at(location)
        except DialtraceError:
            segment = None  # reading it will say what is wrong
        if segment is None:
            self._parquet.append(Trace(TraceKind.PARQUET, node, (location,), optional=optional))
        else:
            self._segments.setdefault((node or segment.node, segment.recording), []).append(segment)
