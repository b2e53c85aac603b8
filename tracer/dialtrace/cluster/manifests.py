"""Kubernetes objects from files: a List, several documents, JSON, a directory or a dump's members.

No message from here quotes a file's content, which may include a Secret.
"""

import io
import os
import re
import zlib
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import IO

from dialtrace.cluster.fields import Object, text
from dialtrace.cluster.inventory import KINDS, Inventory
from dialtrace.cluster.kindless import TELLING_KEYS, kind_by_shape
from dialtrace.cluster.networking import KUBEADM_CONFIG
from dialtrace.cluster.pasted import NOT_AN_OBJECT, NoOutput, documents_in
from dialtrace.cluster.saved_text import Unreadable, bad_line, file_blocks, text_blocks
from dialtrace.errors import DialtraceError
from dialtrace.text import printable

_EXPECTED = (
    "--cluster takes what `kubectl get nodes,pods,services,endpointslices,apiservices -A -o yaml` "
    "(or `-o json`) writes, or a directory of such files."
)
_NO_KNOWN_KIND = "no Node, Pod, Service or other object that dialtrace reads"

_SUFFIXES = (".yaml", ".yml", ".json", ".yaml.gz", ".yml.gz", ".json.gz")
# Secrets stay unopened. The others are bulky, and name kinds without being of them.
_PASSED_OVER = frozenset({"secrets", "events", "customresourcedefinitions", "custom-resource-definitions"})
# Most of a must-gather is other kinds, and searching is a hundred times quicker than parsing.
_KIND_MENTIONED = re.compile(
    rf"""kind["']?\s*:\s*["']?(?:{"|".join(kind for kind in KINDS if kind != "ConfigMap")})(?:List)?\b""",
)
_ANY_KIND = re.compile(r"""^[ {]{0,4}["']?kind["']?\s*:\s*["']?(?!List)\w""", re.MULTILINE)
_CHEAP_TO_REWIND = (io.BytesIO, io.BufferedReader)  # unlike an archive's member
_MOST_HELD_BACK = 100_000


def read_manifests(path: Path, inventory: Inventory, warn: Callable[[str], None]) -> None:
    before = inventory.objects_read
    if path.is_dir():
        _read_tree(path, inventory, warn)
        if inventory.objects_read == before:
            raise DialtraceError(f"{printable(str(path))}: {_NO_KNOWN_KIND} in this directory. {_EXPECTED}")
        return
    try:
        _read(str(path), file_blocks(path, _EXPECTED), inventory, strict=True)
    except Unreadable as error:
        raise bad_line(path, error.line, error.problem, _EXPECTED) from None
    if inventory.objects_read == before:
        warn(f"{printable(str(path))} holds {_NO_KNOWN_KIND}, so it adds no context")


def holds_objects(name: str) -> bool:
    """Whether a file of a dump, by its path inside the dump, is worth opening for objects."""
    path = PurePosixPath(name.lower())
    # A namespace may be called `events`, so only a Secrets folder counts from afar.
    named = {path.name.partition(".")[0], path.parent.name} | ({"secrets"} & set(path.parts))
    return path.name.endswith(_SUFFIXES) and not path.name.startswith(".") and named.isdisjoint(_PASSED_OVER)


def read_member(name: str, data: bytes | IO[bytes], inventory: Inventory) -> None:
    """One file of a dump, or a pasted document. Quiet about what is no object of a kind that is read.

    If it breaks off, what came before is kept, the context is marked incomplete, and DialtraceError says why.
    """
    try:
        stream = io.BytesIO(data) if isinstance(data, bytes) else data
        blocks = text_blocks(stream)
        first = list(islice(blocks, 2))
        if len(first) > 1 and type(stream) in _CHEAP_TO_REWIND:
            if any(map(_may_hold_known_kind, chain(first, blocks))):
                stream.seek(0)
                _read(name, text_blocks(stream), inventory, strict=False)
        elif len(first) > 1 or any(map(_may_hold_known_kind, first)):
            _read(name, chain(first, blocks), inventory, strict=False)
    except NoOutput:
        pass
    except Unreadable as error:
        inventory.cut_short(f"{printable(name)} could not be read past line {error.line}")
        raise bad_line(name, error.line, error.problem, "") from None
    except (OSError, EOFError, zlib.error) as error:
        inventory.cut_short(f"{printable(name)} could not be read to its end")
        raise DialtraceError(f"cannot read {printable(name)}: {error}.") from None


def _may_hold_known_kind(content: str) -> bool:
    if KUBEADM_CONFIG in content or _KIND_MENTIONED.search(content):
        return True
    return not _ANY_KIND.search(content) and any(key in content for key in TELLING_KEYS)


def _read_tree(root: Path, inventory: Inventory, warn: Callable[[str], None]) -> None:
    def unopened(error: OSError) -> None:
        warn(f"skipped {printable(str(error.filename))}: {error.strerror}")

    for folder, subfolders, names in os.walk(root, onerror=unopened):
        subfolders[:] = sorted(name for name in subfolders if name != "secrets" and not name.startswith("."))
        for path in (Path(folder, name) for name in sorted(names)):
            if holds_objects(str(path.relative_to(root))) and not path.is_fifo():
                try:
                    with path.open("rb") as file:
                        read_member(str(path), file, inventory)
                except OSError as error:
                    unopened(error)
                except DialtraceError as error:
                    warn(f"skipped a file: {str(error).rstrip('.')}")


def _read(name: str, blocks: Iterator[str], inventory: Inventory, *, strict: bool) -> None:
    cut_off: list[int] = []
    for body in objects_in(blocks, cut_off, strict=strict):
        inventory.add(body)
    if cut_off:
        inventory.cut_short(f"{printable(name)} may be cut off: its list has no `kind`", to_warn=True)


def objects_in(blocks: Iterator[str], cut_off: list[int], *, strict: bool = False) -> Iterator[Object]:
    """Each object with its kind. `strict` makes anything else Unreadable; otherwise it is passed over."""
    held_back: list[Object] = []
    for line, body, within in documents_in(blocks, cut_off):
        if not isinstance(body, dict):
            if strict and body is not None and within is None:
                raise Unreadable(line, NOT_AN_OBJECT)
        elif within is None and "items" in body and not body["items"]:
            yield from (item | _implied(body) for item in held_back if _implied(body))
            held_back = []
        elif kind := text(body, "kind"):
            if strict and kind == "Config" and "clusters" in body:
                raise Unreadable(line, "this is a kubeconfig: give it with --kubeconfig")
            yield body
        elif within is not None and _implied(within):
            yield body | _implied(within)
        elif kind := kind_by_shape(body):
            yield body | {"kind": kind}
        elif within is not None:
            if len(held_back) < _MOST_HELD_BACK:
                held_back.append(body)  # the List's own kind may yet come
        elif strict:
            raise Unreadable(line, NOT_AN_OBJECT)


def _implied(listing: Object) -> Object:
    """The API server's own lists (NodeList) leave the kind out of their items."""
    kind = (text(listing, "kind") or "").removesuffix("List")
    return {"kind": kind, "apiVersion": listing.get("apiVersion")} if kind else {}
