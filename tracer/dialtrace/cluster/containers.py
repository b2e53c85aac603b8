"""What a pod's containers are, from their names, commands and flags."""

import re
from dataclasses import dataclass

from dialtrace.cluster import fields
from dialtrace.cluster.fields import Object
from dialtrace.cluster.model import Role

_ROLE_OF_NAME = {
    "kube-apiserver": Role.KAS,
    "etcd": Role.ETCD,
    "etcd-member": Role.ETCD,
    "konnectivity-server": Role.KONNECTIVITY_SERVER,
    "konnectivity-server-container": Role.KONNECTIVITY_SERVER,
    "konnectivity-agent": Role.KONNECTIVITY_AGENT,
    "konnectivity-agent-container": Role.KONNECTIVITY_AGENT,
    "kube-controller-manager": Role.CONTROLLER_MANAGER,
    "kube-scheduler": Role.SCHEDULER,
    "machine-config-server": Role.MACHINE_CONFIG_SERVER,
    "haproxy": Role.LOAD_BALANCER,
}
_ROLE_OF_PROGRAM = _ROLE_OF_NAME | {
    "proxy-server": Role.KONNECTIVITY_SERVER,
    "proxy-agent": Role.KONNECTIVITY_AGENT,
    "openshift-router": Role.LOAD_BALANCER,
}
_SHELLS = frozenset({"sh", "bash", "ash", "dash"})
_STATEMENT_BREAK = re.compile(r"[\n;|&]+")
_LAUNCHERS = frozenset({"exec", "env", "nice", "hyperkube", "go-runner", "then", "do"})
_VARIABLE = re.compile(r"\$[({]?(\w+)[)}]?")


@dataclass(frozen=True)
class Container:
    role: Role | None
    is_kube_vip: bool
    words: tuple[str, ...]
    spec: Object

    def flag(self, name: str) -> str | None:
        """The last `--name value` or `--name=value`, with the container's variables filled in."""
        value = None
        for word, following in zip(self.words, (*self.words[1:], None), strict=False):
            if word == name:
                value = following
            elif word.startswith(name + "="):
                value = word[len(name) + 1 :]
        if value is None:
            return None
        return _VARIABLE.sub(lambda use: self.variable(use[1]) or use[0], value.strip("\"'"))

    def switch(self, name: str) -> bool:
        """A Go boolean flag: on when bare, and never given the next word as its value."""
        uses = [word for word in self.words if word.partition("=")[0] == name]
        return bool(uses) and (uses[-1] == name or fields.truth(uses[-1].partition("=")[2].strip("\"'")))

    def variable(self, name: str) -> str | None:
        entries = fields.sections(self.spec, "env")
        return next((fields.text(entry, "value") for entry in entries if entry.get("name") == name), None)


def read_container(spec: Object) -> Container:
    name = fields.text(spec, "name") or ""
    argv = fields.texts(spec, "command", "args")
    programs = [_basename(argv[0])] if argv else []
    if programs and programs[0] in _SHELLS:
        script = "\n".join(argv[1:]).replace("\\\n", " ")
        statements = [
            line.split() for line in _STATEMENT_BREAK.split(script) if not line.lstrip().startswith("#")
        ]
        programs = [_program(words) for words in statements]
        words = tuple(word for words in statements for word in words)
    else:
        words = tuple(" ".join(argv).split())
    role = _ROLE_OF_NAME.get(name) or next(
        (_ROLE_OF_PROGRAM[p] for p in programs if p in _ROLE_OF_PROGRAM), None
    )
    if role is None and " --proxy-server-host" in " ".join(("", *words)):
        role = Role.KONNECTIVITY_AGENT
    image = _basename(fields.text(spec, "image") or "").partition("@")[0].partition(":")[0]
    return Container(role, "kube-vip" in (name, image.removesuffix("-iptables")), words, spec)


def _program(statement: list[str]) -> str:
    names = (_basename(word) for word in statement if "=" not in word and not word.startswith("-"))
    return next((name for name in names if name not in _LAUNCHERS), "")


def _basename(path: str) -> str:
    return path.rpartition("/")[2]
