"""Runs the real app under Textual's Pilot, and reads its screen as a user would."""

import asyncio
import functools
import inspect
import queue
import threading
import time
from contextlib import asynccontextmanager
from unittest import mock

from textual import events
from textual.keys import _character_to_key

from dialtrace import inputs, pipeline
from dialtrace.cluster.load import load_cluster
from dialtrace.cluster.model import Cluster
from dialtrace.demos import find_demo
from dialtrace_tui.app import DialtraceApp
from dialtrace_tui.trace.feed import Feed

SMALL, LARGE = (80, 24), (200, 60)
PATIENCE_S = 30


def on_screen(test):
    """Lets a test be a coroutine."""

    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))

    run.__signature__ = inspect.signature(test)
    return run


class Source:
    """Ticks that come when the test sends them."""

    def __init__(self):
        self._ticks = queue.SimpleQueue()
        self.send = self._ticks.put

    def __iter__(self):
        return iter(self._ticks.get, None)


class User:
    def __init__(self, app, pilot, feed):
        self.app, self.pilot, self.feed = app, pilot, feed

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def lines(self):
        return [strip.text.rstrip() for strip in self.strips]

    @property
    def text(self):
        return "\n".join(self.lines) + "\n"

    @property
    def words(self):
        """The screen as one line, whatever its wrapping and padding."""
        return " ".join(self.text.replace("▕", " ").split())

    @property
    def selected(self):
        """What is highlighted in the page."""
        segments = (segment for strip in self.strips[1:-2] for segment in strip)
        lit = (s.text for s in segments if s.style and s.style.reverse and s.style.color.is_default)
        return " ".join("".join(lit).split())

    @property
    def settled(self):
        """Whether the screen shows the latest data, with every key and export dealt with."""
        app, layouts, shown = self.app, self.app._layouts, self.app.session.visit.shown
        with layouts._changed:
            busy = layouts._packets.busy or layouts._stale or layouts._working or app._typed or app._exports
        current = (
            shown is not None and shown is layouts.latest and shown.view.snapshot is app.session.snapshot
        )
        return current and app.session.answered and not busy

    def line_with(self, text):
        return next((line for line in self.lines if text in line), None) or self.fail(f"no {text!r}")

    def fail(self, why):
        raise AssertionError(f"{why} on the screen:\n{self.text}")

    async def settle(self, until=lambda: True):
        deadline = time.monotonic() + PATIENCE_S
        while not (until() and self.settled):
            if time.monotonic() > deadline or self.app.failure:
                raise self.app.failure or self.fail("still waiting")
            await asyncio.sleep(0.005)
        await self.app.poll()
        await self.pilot.pause(0)
        await self.pilot.pause(0)

    async def press(self, *keys):
        """All at once, as a slow link delivers them."""
        for key in keys:
            character = key if len(key) == 1 else None
            self.app.post_message(events.Key(_character_to_key(key) if character else key, character))
        await self.pilot.pause(0)
        await self.settle()

    async def filter(self, text):
        await self.press("/", "ctrl+u", *text, "enter")

    async def click(self, text):
        line = self.line_with(text)
        x, y = line.index(text), self.lines.index(line)
        for kind in (events.MouseDown, events.MouseUp):
            self.app.post_message(kind(None, x, y, 0, 0, 1, False, False, False))
        await self.pilot.pause(0)
        await self.pilot.pause(0)
        await self.settle()

    async def receive(self, source, tick):
        source.send(tick)
        await self.settle(lambda: self.feed.snapshot.info and self.feed.snapshot.info.seen == tick.info.seen)


@asynccontextmanager
async def opened(ticks, cluster=None, size=SMALL, *, diagnosis=None, captures=None, **options):
    """A given `diagnosis` stands in for the rules', so that a screen does not change with their wording."""
    cluster = cluster or Cluster()
    feed = Feed(pipeline.prepare((tick for tick in ticks), cluster), cluster)
    if diagnosis:
        feed._diagnoser = mock.Mock(diagnosis=lambda: diagnosis)
    feed.start()
    if not isinstance(ticks, Source):
        feed.finish()
    app = DialtraceApp(feed, cluster, stop=threading.Event(), captures=captures or {}, **options)
    try:
        async with app.run_test(size=size) as pilot:
            user = User(app, pilot, feed)
            await user.settle()
            yield user
    finally:
        if isinstance(ticks, Source):
            ticks.send(None)


def demo(name, size=SMALL):
    """A bundled incident, read as `dialtrace demo` reads it."""
    incident = find_demo(name)
    cluster = load_cluster(incident.context, on_node=False, warn=print)
    resolved = inputs.resolve(incident.inputs)
    return opened(pipeline.read(resolved, cluster, snapshots=True), cluster, size, captures=resolved.captures)
