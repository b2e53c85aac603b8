"""Find the JSON or YAML in what was copied from a terminal, whatever the shell's prompt looks like."""

import re
from collections.abc import Iterator
from itertools import chain

from dialtrace.cluster.documents import HARMLESS_OBJECTS, LEAST_OBJECT_CHARS, Document
from dialtrace.cluster.json_stream import JSON_START, json_documents
from dialtrace.cluster.saved_text import Unreadable, line_at

NOT_AN_OBJECT = "expected a Kubernetes object, which has a `kind`"

# Prompts are endless in their variety, so these describe the lines that YAML can have at its margin.
_COMMAND = r"(?:error|warning):|[^\n\"']{0,200}?(?:[ ](?:kubectl|oc|k|cat)[ ]|[$%][ ])"
_KEY = rf"""(?!{_COMMAND})(?:[a-z][\w.-]*+|Kind|"\w+"|'\w+'|<<)[ ]?:\s"""
_YAML_START = rf"---\s|(?:-[ ]+(?:&\w+\s+)?)?{_KEY}|[-\[]?[ ]*\{{\s*{_KEY}"
_YAML_LINE = rf"{_YAML_START}|[-?:]\s|\.\.\.\s|[\[\]{{}}][\s,\]}}]|[ \t\n]|\Z"
_SURE_KEY = r"""["']?(?:apiVersion|[kK]ind|items|metadata)["']?[ ]?:\s"""
_OUTPUT = re.compile(
    rf"^([ ]*+)(?:({JSON_START})|(?:-[ ]+)?(?:\[?\{{\s*)?{_SURE_KEY}|---\s*\{{)", re.MULTILINE
)
_FOREIGN_LINE = re.compile(rf"\n(?:(?![ ])|[ ](?![ ]|.*:\s))(?!{_YAML_LINE}).*")


class NoOutput(Unreadable):
    """The text holds nothing that starts as an object or a list of them does."""


def documents_in(blocks: Iterator[str], cut_off: list[int]) -> Iterator[Document]:
    """Raises Unreadable. `cut_off` gets the line of each List that stops before its end."""
    chars = 0

    def counted() -> Iterator[str]:
        nonlocal chars
        for block in blocks:
            chars += len(block)
            yield block

    for count, document in enumerate(_documents_in(counted(), cut_off)):
        if count > HARMLESS_OBJECTS + chars // LEAST_OBJECT_CHARS:
            raise Unreadable(document.line, f"these {count:,} objects are too small to be a cluster's")
        yield document


def _documents_in(blocks: Iterator[str], cut_off: list[int]) -> Iterator[Document]:
    head = next(blocks, "")
    start = _start_of_output(head)
    if start is None:
        if not head.strip():
            raise NoOutput(1, "the file is empty")
        raise NoOutput(line_at(head, len(head) - len(head.lstrip())), NOT_AN_OBJECT)
    blocks = chain(["\n" * head.count("\n", 0, start.start()) + head[start.start() :]], blocks)
    if start[2]:
        yield from json_documents(blocks)
        return
    from dialtrace.cluster.yaml_stream import yaml_documents

    for document in yaml_documents(_only_yaml(blocks, start[1])):
        body = document.body
        # kubectl sorts keys, so a List's kind comes after its items. Cut JSON would not parse at all.
        if document.within is None and isinstance(body, dict) and "items" in body and "kind" not in body:
            cut_off.append(document.line)
        yield document


def _start_of_output(head: str) -> re.Match[str] | None:
    """Group 1 is its margin, and group 2 is set for JSON. A banner above it may look a little like YAML."""
    sure = _OUTPUT.search(head)
    if sure is None or sure[2]:
        return sure
    # Other keys may come before the one that gave it away, at its margin or as the entry of a list.
    margins = f"{sure[1]}|{sure[1][:-2]}(?=-[ ])"
    return re.search(rf"^({margins})()(?![ ])(?:{_YAML_START})", head, re.MULTILINE) or sure


def _only_yaml(blocks: Iterator[str], margin: str) -> Iterator[str]:
    lead = "\n"
    for block in blocks:
        text = (lead + block).replace("\n" + margin, "\n") if margin else lead + block
        yield _FOREIGN_LINE.sub("\n", text)[len(lead) :]
        lead = "\n" if block.endswith("\n") else ""
