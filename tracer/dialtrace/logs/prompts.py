"""Shell prompts: they say which command printed what follows, and often on which host."""

import re
from typing import NamedTuple

from dialtrace.logs import phrases
from dialtrace.logs.statements import NOWHERE, Destination, host_of, port_of, url_target

KUBECTL = "kubectl"
_PROGRAMS = (
    r"(?:kubectl|oc|kubeadm|helm|k3s|rke2|k0s|microk8s|etcdctl|crictl|journalctl|systemctl|curl|nc|ncat|"
    r"telnet|ping6?|arping|dig|nslookup|host|getent|ip|ipconfig|ifconfig|ssh|dmesg|hostname)"
)
_OTHER_PROGRAMS = r"(?:sudo|for|cat|tail|grep|env|echo|export|docker|podman|ss|k|uptime|time)"
_HOST = r"[\w.-]{1,253}+"
# These are unmistakable, even in the middle of a line.
_NAMED = (
    rf"\[[\w.-]{{1,64}}+@(?P<a>{_HOST})[^\]]{{0,200}}+\] ?[$#%]"
    rf"|[\w.-]{{1,64}}+@(?P<b>{_HOST})(?::[^\s$#%]{{0,200}}+| [^\s$#%]{{1,200}}+)? ?[$#%](?= |$)"
    rf"|[\w.-]{{1,64}}+@(?P<e>{_HOST}) [A-Z]:\\[^>]{{0,200}}+>"
    rf"|(?:\[(?P<c>{_HOST})\]: )?PS [A-Z]:\\[^>]{{0,200}}+>|[A-Z]:\\[^>\s]{{0,200}}+>|(?P<shell>"
    rf"(?:ba)?sh-[\d.]{{1,8}}[$#])"
)
PROMPT_START = re.sub(r"\?P<\w+>", "?:", _NAMED) + rf"|[$#] (?:sudo )?{_PROGRAMS} "
_PROMPT = re.compile(
    rf"(?:\([\w.-]{{1,64}}\) )?(?:{_NAMED}|(?P<d>{_HOST}):[~/]\S{{0,200}}+ ?[$#]|"
    rf"(?:[~/]\S{{0,200}}+ )?[$%\u276f](?= )"
    rf"|(?:[~/]\S{{0,200}}+ )?[#+\u279c](?: {{1,2}}[~/]\S{{0,200}}+)?(?= {{1,2}}(?:{_PROGRAMS}"
    rf"|{_OTHER_PROGRAMS})(?: |$))"
    r"|(?=(?:sudo )?(?:(?:kubectl|oc) (?:-|get |logs |describe |exec )|curl -|ip "
    r"(?:-\w{1,6} ){0,3}a\w{0,6}$|ipconfig$)))"
)
_PROGRAM = re.compile(rf"(?<![\w.=-]){_PROGRAMS}(?:\.exe)?(?![\w./=-])")
# Where a tracker has joined a command to its output, the output starts with one of these.
_OUTPUT = re.compile(
    r" (?=NAME(?:SPACE)? |LAST SEEN |Error |error:|Unable to |The connection |curl: |nc: |Ncat: |"
    r"Connection to |\[[A-Za-z]{4,12}[\] ]|\d{1,4}: [\w.@-]{1,40}: <|Windows IP |Name: |Server: |"
    r"[;*]{1,2} |\d{1,4}: \S{1,40} {1,9}inet|apiVersion: |lo {1,20}UNKNOWN |PING |ok(?: |$)"
    r"|k8s\.ovn\.org/[\w-]{1,60}: )"
)
_LAST_ARGUMENT = re.compile(
    r"""\| ?e?grep(?: -[ABCm] ?\d{1,4}| -\w{1,8}){0,4}+ """
    r"""(?:'[^']{0,200}'|"[^"]{0,200}"|\S{1,200}+)(?= [^|>;&-])"""
    r"|\b(?:dig|getent) (?:\S{1,253} ){0,4}?[\w-]{1,63}\.[\w.-]{0,250}[a-z.](?= [0-9a-f]{1,4}[.:][0-9a-f])"
)
_REMOTE = re.compile(
    r"(?:\bssh (?:-[ilpoJF] \S{1,200} |-\w{1,8} ){0,6}(?:[\w.-]{1,64}@)?|\bdebug "
    r"(?:\S{1,40} ){0,3}?nodes?/)([\w.:-]{1,253})"
)
_NAMESPACE = re.compile(r" (?:-n ?|--namespace[= ])([a-z0-9-]{1,63})")
_HOST_AND_PORT = re.compile(r" ([\w.:-]{0,252}[.:][\w.:-]{1,253}|[a-z][\w-]{0,62}) (\d{1,5})(?= |$)")
_MANIFEST_URL = re.compile(r""" (?:-f|--filename)[ =]["']?(?=https?://)""")
_FLAGS_WITH_A_VALUE = frozenset(
    {"-n", "--namespace", "-c", "-o", "-l", "--tail", "--since", "--context", "--kubeconfig", "-t"}
)
# These dial something themselves, where the rest show what another program logged.
CLIENTS = frozenset(
    {
        "kubectl",
        "kubeadm",
        "helm",
        "etcdctl",
        "curl",
        "nc",
        "ncat",
        "telnet",
        "dig",
        "nslookup",
        "host",
        "getent",
        "ping",
    }
)


class Command(NamedTuple):
    text: str = ""
    host: str | None = None
    program: str | None = None
    words: tuple[str, ...] = ()  # its arguments, without the options
    namespace: str | None = None
    asked: Destination = NOWHERE

    @property
    def shows_logs(self) -> bool:
        return self.program not in CLIENTS or self.words[:1] == ("logs",)

    @property
    def pod(self) -> str | None:
        """The one whose logs it asks for, or in which it runs something."""
        named = self.program == "kubectl" and self.words[:1] in (("logs",), ("exec",), ("rsh",))
        return self.words[1].removeprefix("pod/") if named and len(self.words) > 1 else None

    @property
    def fetched(self) -> Destination:
        """Where kubectl was told to download a manifest."""
        flag = _MANIFEST_URL.search(self.text) if self.program == KUBECTL else None
        url = phrases.URL.match(self.text, flag.end()) if flag else None
        return url_target(url) if url else NOWHERE


def split_prompt(line: str, entered: str | None) -> tuple[Command, str] | None:
    """The command, and any of its output that shares the line. `entered` is the last host logged in to."""
    if not (prompt := _PROMPT.match(line)):
        return None
    rest = line[prompt.end() :].strip()
    cuts = [
        found.start() for found in _OUTPUT.finditer(rest[:2000]) if _outside_quotes(rest[: found.start()])
    ]
    cut = min([len(rest), *cuts[:1], *(found.end() for found in _LAST_ARGUMENT.finditer(rest[:2000]))])
    text = " ".join(rest[: min(cut, 2000)].split())
    host = next(filter(None, prompt.group(*"abcde")), None) or (entered if prompt["shell"] else None)
    start = 0
    if remote := _REMOTE.search(text):
        host, start = remote[1], remote.end()
    elif text.startswith("k "):  # the alias that Kubernetes' own manual suggests
        text = KUBECTL + text[1:]
    found = _PROGRAM.search(text, start)
    program = found[0].removesuffix(".exe") if found else None
    arguments = text[found.end() :].partition("|")[0] if found else ""
    if program in ("oc", "k3s", "k0s", "microk8s") and (program == "oc" or arguments.startswith(" kubectl")):
        program, arguments = "kubectl", arguments.removeprefix(" kubectl")
    namespace = _NAMESPACE.search(arguments)
    command = Command(
        text, host, program, _words(arguments), namespace[1] if namespace else None, _asked(text)
    )
    return command, rest[cut:].strip()


def host_entered(command: Command) -> str | None:
    return command.host if _REMOTE.search(command.text) else None


def _outside_quotes(before: str) -> bool:
    return not (before.count('"') % 2 or before.count("'") % 2 or before.endswith(("grep", "-i", "-v")))


def _words(arguments: str) -> tuple[str, ...]:
    given = arguments.split()
    return tuple(
        word.strip("'\";")
        for word, before in zip(given, ["", *given], strict=False)
        if not word.startswith(("-", "+", "@")) and before not in _FLAGS_WITH_A_VALUE
    )


def _asked(text: str) -> Destination:
    """What curl, nc or telnet was told to dial, even from inside a pod."""
    if (start := text.find("curl")) >= 0 and (urls := list(phrases.URL.finditer(text, start))):
        return url_target(next((url for url in urls if url["scheme"] == "https"), urls[-1]))
    if re.search(r"\b(?:nc|ncat|telnet) ", text) and (pairs := _HOST_AND_PORT.findall(text)):
        return Destination(host_of(pairs[-1][0]), port_of(pairs[-1][1]))
    return NOWHERE
