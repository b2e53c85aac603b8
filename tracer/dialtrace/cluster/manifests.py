"""Kubernetes objects from files: a List, several documents, JSON, a directory or a must-gather tree.

No message from here quotes a file's content, which may include a Secret.
"""

import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from dialtrace.cluster.inventory import KINDS, Inventory
from dialtrace.cluster.saved_text import bad_line, line_at, read_text
from dialtrace.errors import DialtraceError
from dialtrace.text import printable

_EXPECTED = (
    "--cluster takes what `kubectl get nodes,pods,services,endpointslices -A -o yaml` "
    "(or `-o json`) writes, or a directory of such files."
)
_NO_KNOWN_KIND = "no Node, Pod, Service, Endpoints, EndpointSlice or Infrastructure"

_SUFFIXES = (".yaml", ".yml", ".json", ".yaml.gz", ".yml.gz", ".json.gz")
# Most of a must-gather is other kinds, and searching is a hundred times quicker than parsing.
_MENTIONS_KNOWN_KIND = re.compile(rf"""kind["']?\s*:\s*["']?(?:{"|".join(KINDS)})(?:List)?\b""")
_JSON_START = re.compile(r'\s*(?=\{\s*["}]|\[\s*[{\]])')
_BETWEEN_JSON = re.compile(r"(?:\s+|---|==== START logs(?s:.*?)==== END logs.*)*+")
# What a copy from a terminal or a ticket adds around the output: prompts, kubectl's remarks, fences.
_PASTED_LINE = re.compile(
    r"""\n(?![ ])(?:
        (?:\[[^\]\n]*@[^\]\n]*\]|[\w.-]+@[\w.-]+[: ][^\n$#%]*|(?:ba)?sh-[\d.]+)[ ]?[$#%] | PS[ ][^\n>]*>
        | [$%>\u276f\u279c](?=\s|\Z) | (?:kubectl|oc)[ ] | Warning:[ ] | [EIW]\d{4}[ ]\d\d: | ``` | \{code
    ).*""",
    re.VERBOSE,
)


def read_manifests(path: Path, inventory: Inventory, warn: Callable[[str], None]) -> None:
    before = inventory.objects_read
    if path.is_dir():
        _read_tree(path, inventory, warn)
        if inventory.objects_read == before:
            raise DialtraceError(f"{printable(str(path))}: {_NO_KNOWN_KIND} in this directory. {_EXPECTED}")
    else:
        _read_file(path, read_text(path, _EXPECTED), inventory, warn)
        if inventory.objects_read == before:
            warn(f"{printable(str(path))} holds {_NO_KNOWN_KIND}, so it adds no context")


def _read_tree(root: Path, inventory: Inventory, warn: Callable[[str], None]) -> None:
    def unlisted(error: OSError) -> None:
        warn(f"skipped {printable(str(error.filename))}: {error.strerror}")

    for folder, subfolders, names in os.walk(root, onerror=unlisted):
        subfolders[:] = sorted(name for name in subfolders if name != "secrets" and not name.startswith("."))
        for name in sorted(names):
            path = Path(folder, name)
            if not name.lower().endswith(_SUFFIXES) or name.startswith(("secrets.", ".")) or path.is_fifo():
                continue
            try:
                text = read_text(path, _EXPECTED)
                if _MENTIONS_KNOWN_KIND.search(text):
                    _read_file(path, text, inventory, warn)
            except DialtraceError as error:
                warn(f"skipped a file: {str(error).removesuffix(_EXPECTED).rstrip('. ')}")


def _read_file(path: Path, text: str, inventory: Inventory, warn: Callable[[str], None]) -> None:
    documents = [(line, document) for line, document in _parse(path, text) if document is not None]
    if not documents:
        raise bad_line(path, 1, "the file is empty", _EXPECTED)
    for line, document in documents:
        if isinstance(document, dict) and document.get("kind") == "Config" and "clusters" in document:
            raise bad_line(path, line, "this is a kubeconfig", "Give it with --kubeconfig.")
        if isinstance(document, dict) and "items" in document and "kind" not in document:
            # kubectl sorts keys, so a List's kind comes after its items.
            inventory.cut_short(f"{printable(str(path))} may be cut off: its list has no `kind`", warn)
        for item in _objects(document):
            if item is None:
                raise bad_line(path, line, "expected a Kubernetes object, which has a `kind`", _EXPECTED)
            inventory.add(item)


def _objects(document: Any) -> Iterator[dict[str, Any] | None]:
    """A document's objects, or None in place of what is not one."""
    for entry in document if isinstance(document, list) else [document]:
        if not isinstance(entry, dict):
            yield None
        elif "items" in entry and isinstance(entry["items"], list | None):
            # The API server's own lists (NodeList) leave the kind out of their items.
            kind = str(entry.get("kind") or "").removesuffix("List")
            implied = {"kind": kind, "apiVersion": entry.get("apiVersion")}
            for item in entry["items"] or ():
                if isinstance(item, dict) and (kind or "kind" in item):
                    yield item if "kind" in item else item | implied
                elif "kind" in entry:
                    yield None
        else:
            yield entry if isinstance(entry.get("kind"), str) else None


def _parse(path: Path, text: str) -> list[tuple[int, Any]]:
    text = _PASTED_LINE.sub("\n", "\n" + text)[1:]
    if as_json := _JSON_START.match(text):
        return list(_json_documents(path, text, as_json.end()))
    return _yaml_documents(path, text)


def _json_documents(path: Path, text: str, start: int) -> Iterator[tuple[int, Any]]:
    """One value or several: appended outputs, JSON Lines, or `cluster-info dump` with logs between."""
    decoder, line, counted_to = json.JSONDecoder(strict=False), 1, 0
    while True:
        line, counted_to = line + text.count("\n", counted_to, start), start
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise bad_line(path, error.lineno, f"not valid JSON ({error.msg})", _EXPECTED) from None
        except (RecursionError, ValueError):
            raise bad_line(path, line, "this JSON is nested or numbered beyond reason", _EXPECTED) from None
        yield line, document
        between = _BETWEEN_JSON.match(text, end)
        start = between.end() if between else end
        if start == len(text):
            return


def _yaml_documents(path: Path, text: str) -> list[tuple[int, Any]]:
    import yaml

    from dialtrace.cluster.quick_yaml import load_documents

    try:
        return load_documents(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise bad_line(path, line, f"not valid YAML ({error.problem})", _EXPECTED) from None
    except yaml.reader.ReaderError as error:
        line = line_at(text, text.find(chr(error.character)))
        raise bad_line(path, line, "not valid YAML (a control character)", _EXPECTED) from None
