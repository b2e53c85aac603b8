"""A run of lines as one string, so that it reads the same whether or not it was wrapped or flattened."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate

from dialtrace.logs.statements import plain


class Section:
    def __init__(self, lines: Iterable[tuple[int, str]]) -> None:
        kept = [(number, text) for number, line in lines if (text := plain(line))]
        self.text = " ".join(text for _, text in kept)
        self._numbers = [number for number, _ in kept]
        self._starts = [0, *accumulate(len(text) + 1 for _, text in kept)][:-1]

    def line_at(self, offset: int) -> int:
        return self._numbers[bisect_right(self._starts, offset) - 1]
