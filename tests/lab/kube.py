"""A real etcd and kube-apiserver on a lab host. There is no kubelet, scheduler or controller."""

import json
import os
import secrets
import subprocess
import time
from pathlib import Path

from tests.lab import Host, tools

API_PORT = 6443
READY_WITHIN_S = 120  # about 4 s on an idle machine


class ControlPlane:
    """Serves on the host's first address until the lab ends. `kubeconfig` is an administrator's."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.directory = host.lab.directory / f"control-plane-{host.name}"
        self.directory.mkdir()
        self.url = f"https://{host.address}:{API_PORT}"
        self.authority = self.directory / "apiserver.crt"  # self-signed, so its own authority
        token = secrets.token_hex(16)
        (self.directory / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        tools.run("openssl", "genrsa", "-out", self.directory / "accounts.key", "2048")
        self._start(
            "etcd",
            f"--data-dir={self.directory / 'etcd'}",
            "--listen-client-urls=http://127.0.0.1:2379",
            "--advertise-client-urls=http://127.0.0.1:2379",
            "--unsafe-no-fsync",
        )
        self.process = self._start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={host.address}",
            f"--secure-port={API_PORT}",
            f"--cert-dir={self.directory}",
            f"--token-auth-file={self.directory / 'tokens.csv'}",
            f"--service-account-key-file={self.directory / 'accounts.key'}",
            f"--service-account-signing-key-file={self.directory / 'accounts.key'}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=172.30.0.0/16",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--kubelet-preferred-address-types=InternalIP",
        )
        self.kubeconfig = self.kubeconfig_with(token, "admin")
        self._await_ready()
        # The controller manager would make this, and no pod is admitted without it.
        self.kubectl("create", "serviceaccount", "default")

    def kubeconfig_with(self, token: str, name: str) -> Path:
        path = self.directory / f"{name}.kubeconfig"
        path.write_text(
            json.dumps(kubeconfig(self.url, token, {"certificate-authority": str(self.authority)}))
        )
        return path

    @property
    def environment(self) -> dict[str, str]:
        """For kubectl and its plugins: this cluster, and no proxy or cache from outside the lab."""
        path = os.pathsep.join([str(tools.program("kubectl").parent), os.environ["PATH"]])
        own = {"HOME": str(self.directory), "KUBECONFIG": str(self.kubeconfig)}
        return own | {"PATH": path, "KUBECTL_KYAML": "true"}

    def kubectl(self, *arguments, **options) -> subprocess.CompletedProcess:
        return self.host.run("kubectl", *arguments, env=self.environment, **options)

    def create(self, *objects: dict) -> None:
        """A Node keeps the status it is created with. A Pod needs `set_status`."""
        listed = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("create", "--validate=false", "-f", "-", input=json.dumps(listed))

    def get(self, *arguments) -> dict:
        return json.loads(self.kubectl("get", *arguments, "-o", "json").stdout)

    def set_status(self, kind: str, name: str, status: dict, namespace: str = "default") -> None:
        """Report as a kubelet would."""
        patch = json.dumps({"status": status})
        self.kubectl(
            "patch", kind, name, "-n", namespace, "--subresource=status", "--type=merge", "-p", patch
        )

    def _start(self, name: str, *flags: str) -> subprocess.Popen:
        with (self.directory / f"{name}.log").open("wb") as log:
            process = self.host.spawn(name, *flags, stdout=log, stderr=log)
        self.host.lab.cleanup.callback(process.kill)  # a graceful stop takes seconds
        return process

    def _await_ready(self) -> None:
        deadline_s = time.monotonic() + READY_WITHIN_S
        while self.kubectl("get", "service", "kubernetes", check=False).returncode or (
            self.kubectl("get", "--raw", "/readyz", check=False).returncode
        ):
            if self.process.poll() is not None or time.monotonic() > deadline_s:
                log = (self.directory / "kube-apiserver.log").read_text()
                raise tools.LabError(f"kube-apiserver did not become ready:\n{log[-2000:]}")
            time.sleep(0.5)


def kubeconfig(url: str, token: str, cluster_settings: dict | None = None) -> dict:
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "clusters": [{"name": "lab", "cluster": {"server": url, **(cluster_settings or {})}}],
        "users": [{"name": "lab", "user": {"token": token}}],
    }
