"""Turns one text's messages into rows, knowing who is speaking and what the lines above have said."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from dialtrace.flows.logged import LOOKUPS, SUCCESSES, Callee, Symptom
from dialtrace.logs import phrases
from dialtrace.logs.framing import Calendar, Frame
from dialtrace.logs.gathered import Gathered
from dialtrace.logs.phrases import Topic
from dialtrace.logs.pieces import glued
from dialtrace.logs.prompts import KUBECTL, Command
from dialtrace.logs.rows import RowWriter, Said, Speaker
from dialtrace.logs.section import Section
from dialtrace.logs.statements import (
    LEAD_IN,
    Destination,
    Reading,
    Statement,
    host_of,
    placed,
    plain,
    port_of,
    read_message,
    url_target,
)
from dialtrace.logs.transcript import Remark

_LONGEST_REMEMBERED = 2000
_NO_FAILED_DIAL = SUCCESSES | LOOKUPS | {Symptom.PROXY_DENIED, Symptom.PROXY_FAILED}
_TUNNEL_TOPICS = {Topic.TUNNEL_HOST, Topic.TUNNEL_URL}
_NO_FRAME = Frame(0)
# kubectl only passes on what the API server met.
_DIALLED_BY_THE_API_SERVER = (Callee.KUBELET, Callee.WEBHOOK, Callee.API_SERVICE)


@dataclass
class Message:
    """One line as it was logged, which may have been wrapped since."""

    frame: Frame | None
    lines: list[tuple[int, str]] = field(default_factory=list)  # without the frame
    widths: list[int] = field(default_factory=list)  # as they stand in the text


@lru_cache(8192)
def _remembered(message: str, asked: Destination) -> Reading:
    return read_message(plain(message), asked)


def _detail(reading: Reading) -> int:
    return sum(len(value) < 64 for _, value in reading.asides) + sum(
        sum(map(bool, statement[2:]))
        + bool(statement.server_ip)
        + 2 * (statement.symptom is not Symptom.CUT_OFF)
        for _, statement in reading.statements
    )


def _is_kubectls(text: str) -> bool:
    return any(preamble in text for preamble in phrases.KUBECTL_PREAMBLES)


def _in_light_of(command: Command, statement: Statement) -> Statement:
    # etcd is right to turn away a curl that has no certificate to show.
    if statement.symptom is Symptom.BAD_CERTIFICATE and " alert " in statement.error:
        has_one = "--cert" in command.text or " -E " in command.text
        return statement if has_one else statement._replace(symptom=Symptom.ACCEPTED)
    # kubectl reports a download that failed in the words that it uses for the API.
    if statement.callee is Callee.API and (fetched := command.fetched).host:
        unnamed = not statement.server_name and statement.server_port in (None, fetched.port)
        if unnamed or statement.server_name == fetched.host:
            return statement._replace(callee=None)
    return statement


def _is_dialled_again(command: Command, statement: Statement) -> bool:
    """Whether the same command must reach the same server. A kubeconfig may change between two runs."""
    if statement.symptom in _NO_FAILED_DIAL:
        return False
    names_server = statement.callee is Callee.API and "://" in command.text and not command.fetched.host
    return names_server or statement.callee is Callee.WEBHOOK


class MessageReader:
    def __init__(self, speaker: Speaker, rows: RowWriter, gathered: Gathered) -> None:
        self.calendar = Calendar()
        self.owner = speaker  # whose text it is, where a dump or the user says so
        self.speaker = speaker
        self.command = Command()
        self.failed = False  # since the command began
        self._rows, self._gathered = rows, gathered
        self._told: dict[Topic, str] = {}
        self._retried: tuple[int | None, Statement] | None = None
        self._blocked: tuple[Command, Statement] | None = None  # the last failure that a rerun would clear
        self._speakers: dict[tuple[object, ...], Speaker] = {}
        self._key = speaker[:2]

    def begin(self, command: Command, *, same_block: bool = False) -> None:
        """What follows is this command's output."""
        self.command, self.failed, self._retried = command, False, None
        self._speakers.clear()
        speaker = self.owner._replace(origin_block=self.speaker.origin_block + (not same_block))
        if command.pod and (command.shows_logs or command.asked.host):
            self.speaker = speaker._replace(namespace=command.namespace, pod=command.pod)
        else:
            comm = None if command.shows_logs else command.program
            self.speaker = speaker._replace(client_node=command.host or speaker.client_node, comm=comm)
        self._key = speaker[:2]

    def read(self, message: Message) -> None:
        if len(message.lines) == 1:
            self.read_line(message.frame, *message.lines[0])
            return
        sections = [Section(message.lines)]
        if len(whole := glued(message.lines, message.widths)) < len(message.lines):
            sections.append(Section(whole))
        readings = [(read_message(section.text, self.command.asked), section) for section in sections]
        reading, section = max(readings, key=lambda pair: _detail(pair[0]))
        first = message.lines[0][0]
        self._take(
            reading, message.frame or _NO_FRAME, first, section.text, None if message.frame else section
        )

    def read_line(self, frame: Frame | None, number: int, text: str) -> list[Said] | None:
        """Its rows, if any line that differs only in its time would give the same. Otherwise None."""
        read = _remembered if len(text) < _LONGEST_REMEMBERED else _remembered.__wrapped__
        reading = read(text, self.command.asked)
        rows = self._take(reading, frame or _NO_FRAME, number, text, None)
        completed = self._told.keys() & _TUNNEL_TOPICS and any(
            not one.server_port for _, one in reading.statements
        )
        stands_alone = not (reading.asides or completed or phrases.KUBECTL_RETRY in text)
        return rows if stands_alone and frame and frame.time_us else None

    def _take(
        self, reading: Reading, frame: Frame, line: int, text: str, section: Section | None
    ) -> list[Said]:
        time_us, rows = frame.time_us, []
        self._gathered.reached(self._key, time_us, assumed=frame.time_assumed)
        for topic, value in reading.asides:
            self._told[topic] = value
            if topic is not Topic.TUNNEL_URL:
                self.remark(topic, value, line, frame.host)
        retry, untimed = phrases.KUBECTL_RETRY in text, time_us is None
        by_kubectl = retry or (untimed and _is_kubectls(text))
        for offset, statement in reading.statements:
            if (retry or self._retried) and self._is_retry(statement, frame, retry):
                continue
            if not (statement.server_ip or statement.server_name):
                statement = self._completed(statement)
            if untimed:
                statement = _in_light_of(self.command, statement)
            self.failed |= statement.symptom not in SUCCESSES
            if untimed and _is_dialled_again(self.command, statement):
                self._blocked = self.command, statement
            count = phrases.EVENT_COUNT.search(text, max(0, offset - LEAD_IN), offset) if untimed else None
            speaker = self._speaker(frame, statement.callee, retry or untimed, by_kubectl)
            number = section.line_at(offset) if section else line
            rows.append(
                Said(
                    speaker,
                    statement,
                    number,
                    time_us,
                    None if untimed else frame.time_assumed,
                    int(count[1]) if count else 1,
                )
            )
            self._rows.add(rows[-1])
        return rows

    def take_timed(self, rows: Iterable[Said]) -> None:
        """Rows from objects, which carry their own times."""
        for said in rows:
            self._rows.add(said)
            self._gathered.reached(said.speaker[:2], said.start_time, assumed=False)

    def say(self, statement: Statement, line: int) -> None:
        self._rows.add(Said(self._speaker(_NO_FRAME, statement.callee, True, False), statement, line))

    def went_through(self, line: int) -> None:
        """The command worked. If a server failed this very command before, that server now answers."""
        if self._blocked and self._blocked[0] == self.command:
            self.say(
                self._blocked[1]._replace(symptom=Symptom.ANSWERED, error="the same command worked"), line
            )
            self._blocked = None

    def remark(self, topic: Topic, value: str, line: int, host: str | None = None) -> None:
        self._gathered.add_remark(Remark(topic, value, self.owner.origin, line, host or self.command.host))

    def _is_retry(self, statement: Statement, frame: Frame, by_kubectl: bool) -> bool:
        """kubectl logs five tries and then sums them up, in words that may name the wrong host."""
        earlier, self._retried = self._retried, (frame.pid, statement) if by_kubectl else None
        if earlier is None:
            return False
        if by_kubectl:
            return earlier[0] == frame.pid and earlier[1].symptom is statement.symptom
        return frame.time_us is None and statement.callee is Callee.API and statement.symptom not in SUCCESSES

    def _completed(self, statement: Statement) -> Statement:
        """Tunnel clients say once where they connect to, and not in each error."""
        if statement.callee is Callee.KONNECTIVITY and Topic.TUNNEL_HOST in self._told:
            target = Destination(
                host_of(self._told[Topic.TUNNEL_HOST]), port_of(self._told.get(Topic.TUNNEL_PORT))
            )
        elif (
            statement.callee is Callee.API
            and statement.symptom not in _NO_FAILED_DIAL
            and (url := phrases.URL.match(self._told.get(Topic.TUNNEL_URL, "")))
        ):
            target = url_target(url)
        else:
            return statement
        address, name = placed(target.host)
        return statement._replace(server_ip=address, server_name=name, server_port=target.port)

    def _speaker(self, frame: Frame, callee: Callee | None, typed: bool, by_kubectl: bool) -> Speaker:
        """`typed` is for what a command printed, as opposed to what a daemon logged."""
        key = (frame.host, frame.program, frame.pod, callee, typed, by_kubectl)
        if (speaker := self._speakers.get(key)) is None:
            speaker = self.speaker
            if frame.host:
                speaker = speaker._replace(client_node=frame.host, comm=frame.program)
            elif typed and callee in _DIALLED_BY_THE_API_SERVER and not self.command.asked.host:
                speaker = self.owner._replace(origin_block=speaker.origin_block, comm="kube-apiserver")
            elif by_kubectl:
                speaker = speaker._replace(comm=KUBECTL)
            elif (
                not typed and self.command.program in (KUBECTL, "curl") and not self.command.shows_logs
            ):  # a log that was pasted under a command's output
                speaker = self.owner._replace(
                    origin_block=speaker.origin_block, client_node=speaker.client_node
                )
            elif frame.program or frame.pod:
                speaker = speaker._replace(comm=frame.program, pod=frame.pod or speaker.pod)
            if len(self._speakers) < 10_000:
                self._speakers[key] = speaker
        return speaker
