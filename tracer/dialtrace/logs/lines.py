"""Pick, in bulk, the few lines of a text that Python needs to see.

Arrow splits each block and searches it with RE2, which takes linear time whatever the text.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.saved_text import Unreadable
from dialtrace.logs import phrases
from dialtrace.logs.framing import frame_length

LONGEST_LINE = 4 << 20
SEARCHED_AT_ONCE = 5 << 20  # Arrow builds its automaton anew for each search
# The head of a text is read line by line, as a paste may wrap an error anywhere. No ticket is longer.
PASTE_CHARS = 256 << 10
# Further on, so are the lines after a prompt, a table's row or an object's kind, until a log resumes.
LINES_AFTER_OPENER = 2000
MOST_OPEN_RUNS = 200
LONGEST_USUAL_LINE = 16 << 10  # a longer one is read only if it has a known string
_OPENER = (
    r"^(?:NAME|NAMESPACE|Name:) |[$#>] (?:sudo )?(?:kubectl|oc|ip|ipconfig|curl|nc|dig|nslookup|getent)\b|"
    r"^\{$|^ {0,12}(?:- )?\"?(?:kind|apiVersion)\"?: |^\d+: \S+ <|"
    r"Ready .* v1\.\d|\d/\d +Running |reason: TCPConnect"
)
_ALWAYS = r"^==== (?:START|END) logs | std(?:out|err) P "
_WANTED = "|".join([*(re.escape(anchor).replace("\\ ", " ") for anchor in phrases.ANCHORS), _ALWAYS])
_LAST_LINES = 3  # of each block, for the time that the log has reached


class WholeLines(NamedTuple):
    first: int  # its number
    texts: list[str]


class PickedLines(NamedTuple):
    numbers: list[int]
    texts: pa.Array


Lines = WholeLines | PickedLines


class LineFilter:
    def __init__(self, *, pasted: bool) -> None:
        """A log in a dump is not `pasted`: it has no tables, prompts or wrapped lines."""
        self.count = 0
        self._pasted = pasted
        self._head_left = PASTE_CHARS if pasted else 0
        self._open_for = 0

    def picked(self, blocks: Iterator[str]) -> Iterator[list[Lines]]:
        """For each stretch of text. Raises Unreadable."""
        held: list[str] = []
        size = unbroken = 0
        for block in blocks:
            end = block.rfind("\n") + 1
            if unbroken + (block.find("\n") if end else len(block)) > LONGEST_LINE:
                yield list(self._pick("".join(held).rpartition("\n")[0] + "\n" * (size > unbroken)))
                problem = f"the line is over {LONGEST_LINE >> 20} MiB long, which no log's is"
                raise Unreadable(self.count + 1, problem)
            unbroken = len(block) - end if end else unbroken + len(block)
            held.append(block)
            size += len(block)
            if size >= SEARCHED_AT_ONCE and end:
                if not self.count:
                    _keep_freed_memory()
                yield list(self._pick("".join([*held[:-1], block[:end]])))
                held, size = [block[end:]], unbroken
        yield list(self._pick("".join(held) + "\n" * bool(unbroken)))

    def _pick(self, text: str) -> Iterator[Lines]:
        if self._head_left > 0 and text:
            end = text.find("\n", min(self._head_left, len(text) - 1)) + 1
            head, text = text[: end - 1].split("\n"), text[end:]
            yield WholeLines(self.count + 1, head)
            self._head_left -= end
            self._open_for = LINES_AFTER_OPENER
            self.count += len(head)
        if not text:
            return
        lines = pc.split_pattern(pa.array([text]), "\n").values[:-1]
        wanted = _matching(lines, f"{_WANTED}|{_OPENER}" if self._pasted else _WANTED)
        openers = wanted.take(_matching(lines.take(wanted), _OPENER)).to_pylist() if self._pasted else []
        start = 0
        for first, end in self._open_runs(lines, openers):
            if first > start:
                yield self._alone(lines, wanted, start, first)
            yield WholeLines(self.count + 1 + first, lines[first:end].to_pylist())
            start = end
        if start < len(lines):
            yield self._alone(lines, wanted, start, len(lines))
        self.count += len(lines)

    def _open_runs(self, lines: pa.Array, openers: list[int]) -> Iterator[tuple[int, int]]:
        """Few openers make a ticket's tables. A flood of them is a log that happens to look so."""
        fresh, end, runs = set(openers), 0, 0
        for first in [0] * bool(self._open_for) + openers:
            if first < end or runs >= MOST_OPEN_RUNS:
                continue
            end = first
            while end < len(lines) and (end in fresh or self._open_for):
                line = lines[end].as_py()
                if frame_length(line) or (len(line) > LONGEST_USUAL_LINE and end not in fresh):
                    self._open_for = 0
                    break
                self._open_for = LINES_AFTER_OPENER if end in fresh else self._open_for - 1
                end += 1
            if end > first:
                runs += 1
                yield first, end

    def _alone(self, lines: pa.Array, wanted: pa.Array, start: int, end: int) -> PickedLines:
        if (start, end) != (0, len(lines)):
            wanted = wanted.filter(pc.and_(pc.greater_equal(wanted, start), pc.less(wanted, end)))
        texts = lines.take(wanted)
        # klog indents the further lines of a value, and CRI ends a partial line on the next one.
        before = pc.subtract(wanted.filter(pc.starts_with(texts, "\t")), 1)
        after = pc.add(wanted.take(_matching(texts, r"^\S{20,40} std(?:out|err) P ")), 1)
        sizes = pc.binary_length(lines[max(0, end - _LAST_LINES) : end]).to_pylist()
        beside = [
            *before.to_pylist(),
            *after.to_pylist(),
            *(end - 1 - back for back, size in enumerate(reversed(sizes)) if size <= LONGEST_USUAL_LINE),
        ]
        extra = pa.array([index for index in beside if start <= index < end], pa.int64())
        indices = pc.unique(pa.concat_arrays([wanted, extra])).sort()
        return PickedLines(pc.add(indices, self.count + 1).to_pylist(), lines.take(indices))


def _keep_freed_memory() -> None:
    """Otherwise a third of the time goes on faulting in each stretch's pages afresh.

    Once it has freed so large a block, glibc keeps smaller ones for reuse: mallopt(3), M_MMAP_THRESHOLD.
    """
    bytes(31 << 20)


def _matching(lines: pa.Array, pattern: str) -> pa.Array:
    return pc.indices_nonzero(pc.match_substring_regex(lines, pattern)).cast(pa.int64())
