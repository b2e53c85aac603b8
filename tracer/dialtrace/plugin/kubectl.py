"""The user's own kubectl or oc, so that every way they have of logging in works here too."""

import json
import shutil
import subprocess
from dataclasses import dataclass, replace
from typing import IO, Any

from dialtrace.errors import DialtraceError

REQUEST_TIMEOUT_S = 20.0  # kubectl's own default is to wait for ever


class KubectlError(DialtraceError):
    def __init__(self, message: str, exit_code: int | None = None) -> None:
        super().__init__(message)
        self.exit_code = exit_code


@dataclass(frozen=True)
class Kubectl:
    argv: tuple[str, ...]
    hears_signals: bool = True  # off, a Ctrl-C on the terminal does not end it half way

    @classmethod
    def find(cls, kubeconfig: str | None, context: str | None) -> "Kubectl":
        program = next((name for name in ("kubectl", "oc") if shutil.which(name)), None)
        if program is None:
            raise DialtraceError("neither kubectl nor oc is on PATH. Install one of them.")
        flags = {"kubeconfig": kubeconfig, "context": context}
        return cls((program, *(f"--{name}={value}" for name, value in flags.items() if value)))

    def within(self, namespace: str | None) -> "Kubectl":
        return replace(self, argv=(*self.argv, f"--namespace={namespace}")) if namespace else self

    def run(
        self,
        *arguments: str,
        stdin: bytes = b"",
        stdout: IO[bytes] | None = None,
        timeout_s: float = REQUEST_TIMEOUT_S,
    ) -> bytes:
        try:
            done = subprocess.run(
                [*self.argv, *arguments],
                input=stdin,
                stdout=stdout or subprocess.PIPE,
                stderr=subprocess.PIPE,
                timeout=timeout_s,
                start_new_session=not self.hears_signals,
            )
        except subprocess.TimeoutExpired:
            raise KubectlError(
                f"`{self.argv[0]} {arguments[0]}` had no answer in {timeout_s:.0f} s"
            ) from None
        if done.returncode:
            lines = done.stderr.decode(errors="replace").strip().splitlines()
            reason = lines[-1] if lines else f"{self.argv[0]} exited with {done.returncode}"
            raise KubectlError(reason.removeprefix("error: "), done.returncode)
        return done.stdout or b""

    def get(self, kind: str, name: str) -> dict[str, Any] | None:
        found = self.run("get", kind, "--ignore-not-found", "--output=json", "--", name)
        return json.loads(found) if found.strip() else None

    def get_if_allowed(self, kind: str, name: str) -> dict[str, Any] | None:
        try:
            return self.get(kind, name)
        except KubectlError:
            return None
