"""Run a generator on a thread of its own, a few items ahead of its consumer."""

import queue
import threading
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Generic, TypeVar

CLOSE_WAIT_S = 1.0  # the thread may be stuck opening a FIFO that has no writer

Item = TypeVar("Item")


class Prefetch(Generic[Item]):
    """Begins at once. Up to `depth` items wait, besides the one being made and the one being used."""

    def __init__(self, items: Generator[Item, None, None], depth: int, name: str) -> None:
        self._handed: queue.Queue[tuple[Item] | BaseException | None] = queue.Queue(depth)
        self._closed = False
        self._thread = threading.Thread(target=self._work, args=(items,), name=name, daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[Item]:
        while (handed := self._handed.get()) is not None:
            if isinstance(handed, BaseException):
                raise handed
            yield handed[0]

    def close(self) -> None:
        self._closed = True
        while not self._handed.empty():
            self._handed.get()
        self._thread.join(CLOSE_WAIT_S)

    def _work(self, items: Generator[Item, None, None]) -> None:
        ending: BaseException | None = None
        try:
            with closing(items):
                for item in items:
                    self._handed.put((item,))
                    if self._closed:
                        return
        except BaseException as error:
            ending = error
        if not self._closed:
            self._handed.put(ending)
