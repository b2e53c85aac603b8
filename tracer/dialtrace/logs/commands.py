"""What a command's output proves where it holds no error: a log shows few successes, so these are prized."""

import re
from collections.abc import Iterator

from dialtrace.cluster.ip import canonical
from dialtrace.flows.logged import Callee, Symptom
from dialtrace.logs import phrases
from dialtrace.logs.phrases import Topic
from dialtrace.logs.prompts import Command
from dialtrace.logs.statements import Statement, host_of, placed, read_message

_HTTP_ANSWER = re.compile(
    r"^(?:ok\b|pong\b|\{|[1-4]\d\d\b|Unauthorized|Forbidden|\[\+\]|Client sent an HTTP|-----BEGIN)"
    r'|HTTP/[12](?:\.[01])? [1-4]\d\d(?! Connection)|"kind": ?"Status"|"gitVersion"'
)
_KUBECTL_ANSWER = re.compile(
    r"NAME(?:SPACE)? |LAST SEEN |Name: |apiVersion: |ok\b|No resources found|Login successful|Logged into "
    r'|Error from server \(\w{1,20}\): \S{1,253} "\S{1,253}" (?:not found|already exists)'
    r'|\S{1,300} (?:"\S{1,253}" )?(?:created|configured|unchanged|deleted|patched|replaced|edited|labeled'
    r"|annotated|scaled|restarted|exposed|(?:un)?tainted|(?:already )?(?:un)?cordoned|serverside-applied"
    r"|condition met|successfully rolled out)\b"
)
# These follow lines that need no server.
_LATER_ANSWER = re.compile(r"Server Version: |STATUS: deployed")
_KUBECTL_SILENCE = re.compile(r"(?i:error|unable|the connection|\^C|[(\[<.#])|[EF]\d{4} .{0,40}memcache")
# With these, kubectl's success says nothing of the way that it usually takes.
_ANOTHER_WAY = re.compile(
    r"(?i) config |--server| -s |--insecure|kubeconfig|-context|_proxy|--dry-run|--local|login .{0,200}://"
)
_ADDRESS = r"[0-9a-fA-F:.]{3,45}"
_RESOLVER = re.compile(
    rf"(?:SERVER: |Server: \S{{1,253}} Address(?: 1)?: |error to "
    rf"|Using domain server: Name: \S{{1,253}} Address: )({_ADDRESS}?)(?:#53|:53\b| |$)"
)
_ANSWERS = {
    "getent": re.compile(rf"(?<!\S)({_ADDRESS}) "),
    "dig": re.compile(rf"(?:\bIN A{{1,4}} |^)({_ADDRESS})(?!\S)"),
    "host": re.compile(rf"has (?:IPv6 )?address ({_ADDRESS})"),
    "nslookup": re.compile(rf"Name: \S{{1,253}} Address(?:es| 1)?: ({_ADDRESS})"),
}
_LOOKUP_FAILURES = {
    Symptom.NO_SUCH_NAME: re.compile(r"NXDOMAIN|Non-existent domain"),
    Symptom.RESOLVER_FAILED: re.compile(r"SERVFAIL|REFUSED|#53: connection refused"),
    Symptom.RESOLVER_SILENT: re.compile(r"no servers could be reached|DNS request timed out"),
}
_PING = re.compile(
    r"--- (\S{1,253}) ping statistics --- \d{1,9} packets transmitted, (\d{1,9}) (?:packets )?received"
)
_PING_SIZE = re.compile(r" -s ?(\d{3,5})")
LARGE_PING_BYTES = 1200


def successes(command: Command, first_line: str, output: str) -> Iterator[Statement]:
    """For a command that logged no failure. `first_line` is the one right under it."""
    if command.asked.host and "curl" in command.text and _HTTP_ANSWER.search(output[:4000]):
        address, name = placed(command.asked.host)
        callee = phrases.CALLEE_PORTS.get(command.asked.port or 0)
        yield Statement(Symptom.ANSWERED, "curl got an answer", callee, address, command.asked.port, name)
    elif command.program in ("kubectl", "helm") and first_line:
        if command.pod and not _KUBECTL_SILENCE.match(first_line):
            yield Statement(
                Symptom.ANSWERED, f"kubectl {command.words[0]} worked", Callee.KUBELET, subject=command.pod
            )
        elif shows_result(command, first_line, output) and not _ANOTHER_WAY.search(command.text):
            yield Statement(Symptom.ANSWERED, f"{command.program} printed its result", Callee.API)


def shows_result(command: Command, first_line: str, output: str) -> bool:
    """helm lists its repositories and plugins under the same headings, with no server."""
    if command.program == "kubectl" and _KUBECTL_ANSWER.match(first_line):
        return True
    return command.words[:1] in (("version",), ("install",), ("upgrade",)) and bool(
        _LATER_ANSWER.search(output)
    )


def lookups(command: Command, output: str) -> Iterator[Statement]:
    words = command.text.partition("|")[0].split()
    tool = next((word for word in words if word in _ANSWERS), None)
    names = [word for word in words[words.index(tool) + 1 :] if _is_name(word)] if tool else []
    if tool is None or not names:
        return
    server = _RESOLVER.search(output)
    given = next((word[1:] for word in words if word.startswith("@")), "")
    resolver = canonical(server[1] if server else given)
    found = Statement(Symptom.RESOLVED, "", None, resolver, 53 if resolver else None, host_of(names[0]))
    if answers := sorted(
        {address for each in _ANSWERS[tool].findall(output) if (address := canonical(each))}
    ):
        yield found._replace(error=f"{tool} gave {', '.join(answers[:4])}", subject=",".join(answers))
        return
    for symptom, pattern in _LOOKUP_FAILURES.items():
        if failure := pattern.search(output):
            yield found._replace(symptom=symptom, error=failure[0])
            return


def _is_name(word: str) -> bool:
    keyword = word.removesuffix("v4").removesuffix("v6").lower() in ("hosts", "ahosts", "a", "aaaa", "in")
    return word[0].isalnum() and not keyword and not word.isdecimal() and canonical(word) is None


def pings(command: Command, output: str) -> Iterator[tuple[Topic, str]]:
    if "ping" not in command.text or not (result := _PING.search(output)):
        return
    size = _PING_SIZE.search(command.text)
    if int(result[2]):
        yield Topic.PINGED, host_of(result[1])
    elif size and int(size[1]) >= LARGE_PING_BYTES and "errors" not in output:  # else the path says its MTU
        yield Topic.LARGE_PING_LOST, host_of(result[1])
    elif re.search(r"Prohibited|prohibited|Packet filtered", output):
        yield Topic.PROHIBITED, host_of(result[1])


def settings(command: Command) -> tuple[tuple[Topic, str], ...]:
    """Those on the command line itself, such as HTTPS_PROXY=..."""
    return read_message(command.text).asides
