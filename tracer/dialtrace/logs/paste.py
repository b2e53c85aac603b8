"""Cuts a text into commands' outputs, logs and objects, and hands each to what reads it."""

import re
from contextlib import suppress

from dialtrace.cluster.manifests import objects_in
from dialtrace.cluster.saved_text import Unreadable
from dialtrace.logs import commands
from dialtrace.logs.addresses import read_addresses
from dialtrace.logs.bulk import read_picked
from dialtrace.logs.checks import holds_checks, read_checks
from dialtrace.logs.events import read_event
from dialtrace.logs.framing import peel
from dialtrace.logs.gathered import Gathered
from dialtrace.logs.lines import LONGEST_LINE, Lines, WholeLines
from dialtrace.logs.messages import Message, MessageReader
from dialtrace.logs.pieces import LIKELY_START, MESSAGE_START, Mark, pieces, unquoted
from dialtrace.logs.prompts import Command, host_entered, split_prompt
from dialtrace.logs.rows import RowWriter, Speaker
from dialtrace.logs.section import Section
from dialtrace.logs.tables import read_tables

MOST_LINES_IN_A_MESSAGE = 40
MOST_MESSAGES_HELD = 5000
LARGEST_DOCUMENT_CHARS = 256 << 20
_POD_LOG = re.compile(
    r"==== (START|END) logs for container (\S{1,253}) of pod ([^/\s]{1,253})/(\S{1,253}) ===="
)
_DOCUMENT_START = re.compile(r"\{$|apiVersion: \S|kind: [A-Z]\w{1,80}$")
_YAML_LINE = re.compile(r"[a-z]\w{0,80}:(?: |$)|- |---|\s|$")
_READ_AS_OBJECTS = re.compile(r"""kind"?: "?(?:Node|Pod|Service|Endpoint|Event|Secret|Infrastructure)""")
_HEADING = re.compile(r"[A-Z#*h][^\"=|/]{0,200}(?<!\d{3}):\**$")
_ERROR = re.compile(r"\b[Ee]rror(?::| from server)")
WIDEST_WRAP = 100


class PasteReader:
    def __init__(self, speaker: Speaker, rows: RowWriter, gathered: Gathered) -> None:
        self._rows, self._gathered = rows, gathered
        self._reader = MessageReader(speaker, rows, gathered)
        self._owner = speaker
        self._entered: str | None = None
        self._messages: list[Message] = []
        self._open: Message | None = None  # the one that the next line may go on with
        self._first_output: str | None = None
        self._new_block = False
        self._document: list[str] = []
        self._document_line = self._document_chars = self._margin = 0

    def read(self, lines: Lines) -> None:
        if isinstance(lines, WholeLines):
            for number, line in enumerate(lines.texts, lines.first):
                self._read_closely(number, line)
        else:
            self.finish()
            read_picked(lines, self._reader, self._rows, self._switches_pod)

    def finish(self) -> None:
        self._end_document()
        self._end_output()

    def _switches_pod(self, number: int, line: str) -> bool:
        """`kubectl cluster-info dump` brackets each container's log."""
        if not (found := _POD_LOG.match(line)):
            return False
        self._end_output()
        pod = self._owner._replace(namespace=found[3], pod=found[4], comm=found[2])
        self._reader.owner = pod if found[1] == "START" else self._owner
        self._reader.begin(Command())
        self._gathered.dumped.add(self._reader.speaker[:2])
        return True

    def _read_closely(self, number: int, line: str) -> None:
        line = unquoted(line)
        if self._document and self._goes_on_document(line):
            return
        text = line.lstrip()
        if _DOCUMENT_START.match(text) and not self._reader.command.asked.host and len(line) - len(text) <= 4:
            self._document, self._document_line, self._margin = [text], number, len(line) - len(text)
            self._document_chars = 0
        elif not self._switches_pod(number, text):
            self._read_pieces(number, line)

    def _read_pieces(self, number: int, line: str) -> None:
        for piece in pieces(line):
            if piece is Mark.FENCE:
                self._end_output()
                self._reader.begin(Command())
            else:
                self._read_piece(number, piece.strip(), len(line))

    def _read_piece(self, number: int, text: str, width: int) -> None:
        reader, above = self._reader, self._open
        if text.startswith("|"):  # a row of a Markdown table, or of etcdctl's
            text = text.replace("|", " ").strip()
        frame = peel(text, reader.calendar) if text else None
        if not frame and text and (prompt := split_prompt(text, self._entered)):
            self._begin_command(prompt[0])
            if not (text := prompt[1]):
                return
            above = None
        if self._first_output is None:
            self._first_output = text
        if not text:
            self._open = None
            return
        if frame and self._new_block:
            self._end_output()
            reader.begin(Command())
            above = None
        # Prose between two excerpts: the second may be from another host.
        wrapped = bool(above and (above.frame or len(above.lines) > 1) and above.widths[-1] <= WIDEST_WRAP)
        heading = _HEADING.match(text) and not (wrapped and width > WIDEST_WRAP // 2)
        self._new_block = not frame and bool(heading or (self._new_block and above) or self._is_prose(text))
        body = text[frame.length :] if frame else text
        if above and above.frame and above.frame.partial and frame:
            above.lines[-1] = above.lines[-1][0], above.lines[-1][1] + body
            above.frame = above.frame._replace(
                partial=frame.partial and len(above.lines[-1][1]) < LONGEST_LINE
            )
            return
        if above and frame and not above.lines[-1][1] and len(above.lines) == 1 and above.frame:
            above.lines[0] = above.lines[0][0], body  # mail broke the line between two of its frames
            return
        starts = frame or MESSAGE_START.match(text) or (LIKELY_START.match(text) and not wrapped)
        if starts or not above or len(above.lines) >= MOST_LINES_IN_A_MESSAGE:
            if len(self._messages) >= MOST_MESSAGES_HELD:
                self._end_output()
            self._open = above = Message(frame)
            self._messages.append(above)
        above.lines.append((number, body))
        above.widths.append(width)

    def _is_prose(self, text: str) -> bool:
        """A paragraph that no command printed: one after a blank line, or at the top."""
        if self._open is not None or not text[0].isalpha() or " " not in text or text.startswith("NAME"):
            return False
        under_prompt = self._reader.command.text and not self._messages
        return not (under_prompt or MESSAGE_START.match(text) or LIKELY_START.match(text))

    def _begin_command(self, command: Command) -> None:
        before = self._reader.command
        self._end_output()
        self._entered = host_entered(command) or self._entered
        # Commands typed one after another are one client's, though the prompt names no host.
        goes_on = before.host == command.host and not (
            before.shows_logs or command.shows_logs or self._new_block
        )
        self._reader.begin(command, same_block=goes_on)
        self._first_output, self._new_block = None, False

    def _end_output(self) -> None:
        reader, messages, first_output = self._reader, self._messages, self._first_output
        self._messages, self._open, self._first_output = [], None, ""
        if not messages:
            return
        bare = Section(line for message in messages for line in message.lines[bool(message.frame) :])
        if holds_checks(bare.text):
            reader.take_timed(read_checks(bare, reader.speaker, reader.calendar))
            messages = [message for message in messages if message.frame]
        for message in messages:
            reader.read(message)
        if bare.text:
            self._read_context(bare)
        if not reader.failed and reader.command.text and messages:
            line = messages[0].lines[0][0]
            for statement in (
                *commands.successes(reader.command, first_output or "", bare.text),
                *commands.lookups(reader.command, bare.text),
            ):
                reader.say(statement, line)
            shown = commands.shows_result(reader.command, first_output or "", bare.text)
            if shown and not _ERROR.search(bare.text):
                reader.went_through(line)

    def _read_context(self, bare: Section) -> None:
        command, origin = self._reader.command, self._owner.origin
        for offset, fact in read_tables(bare.text, command):
            self._gathered.add_row(fact, origin, bare.line_at(offset))
        host = None if command.pod else command.host or self._owner.client_node
        if listing := read_addresses(bare, command, origin, host):
            self._gathered.add_listing(listing)
        for topic, value in commands.pings(command, bare.text):
            self._reader.remark(topic, value, bare.line_at(0))
        for topic, value in commands.settings(command):
            self._reader.remark(topic, value, bare.line_at(0))

    def _goes_on_document(self, line: str) -> bool:
        text = line[self._margin :] if line[: self._margin].isspace() else line
        is_json = self._document[0] == "{"
        if not (text[:1] in " \t}" if is_json else _YAML_LINE.match(text) and not MESSAGE_START.match(text)):
            self._end_document()
            return False
        self._document.append(text)
        self._document_chars += len(text)
        if self._document_chars > LARGEST_DOCUMENT_CHARS:
            raise Unreadable(
                self._document_line,
                f"the objects here are over {LARGEST_DOCUMENT_CHARS >> 20} MiB: give them with --cluster",
            )
        if is_json and text.startswith("}"):
            self._end_document()
        return True

    def _end_document(self) -> None:
        lines, first = self._document, self._document_line
        if not lines:
            return
        self._document, text, parsed = [], "\n".join(lines) + "\n", False
        self._first_output = self._first_output or "apiVersion: "
        if not holds_checks(text):
            with suppress(Unreadable):  # people cut objects short, and what is left is read as text
                for body in objects_in(iter([text]), []):
                    self._gathered.objects.add(body)
                    if body.get("kind") == "Event":
                        self._reader.take_timed(read_event(body, self._reader.speaker, first))
                    parsed = True
        if (parsed and _READ_AS_OBJECTS.search(text)) or len(lines) > 100_000:
            return
        for number, line in enumerate(lines, first):
            self._read_pieces(number, line)
