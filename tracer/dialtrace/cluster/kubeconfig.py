"""From a kubeconfig, or a pod's service account, to a client of the API server.

lightkube sets up TLS and tokens. What kubectl does beyond that is added here: credential plugins,
impersonation, paths relative to the file, and Go's reading of the proxy variables.
"""

import base64
import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import msgspec
from lightkube import KubeConfig
from lightkube.config import client_adapter, models
from lightkube.config.kubeconfig import SingleConfig
from lightkube.core.exceptions import ConfigError

from dialtrace.cluster.fields import Object, section, sections, text, texts, truth
from dialtrace.cluster.ip import in_subnet
from dialtrace.cluster.saved_text import Unreadable, bad_line, read_text
from dialtrace.cluster.yaml_stream import yaml_documents

PLUGIN_S = 180.0  # it may wait for a person to sign in with a browser

_EXPECTED = "--kubeconfig takes a file such as ~/.kube/config; objects go to --cluster."
_ADVICE = "Check it with `kubectl config view --minify`."
_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_TOLD_TO_PLUGINS = ("server", "tls-server-name", "certificate-authority-data", "proxy-url")


@dataclass(frozen=True)
class ApiServer:
    """A kubeconfig's `cluster` and `user` entries, with absolute paths."""

    cluster: Object
    user: Object = field(repr=False)

    @property
    def url(self) -> str:
        """Without any credentials, so that it can be shown."""
        parts = urlsplit(self.cluster["server"])
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    @property
    def request_extensions(self) -> Object:
        name = text(self.cluster, "tls-server-name")
        return {"sni_hostname": name} if name else {}

    def open_client(self) -> Any:
        """An httpx client. A credential plugin runs now, and may take its time."""
        user = {key: value for key, value in self.user.items() if key not in ("exec", "auth-provider")}
        if not texts(user, "token", "tokenFile"):
            if "exec" in self.user:
                user |= _plugin_credentials(section(self.user, "exec"), self.cluster)
            elif token := text(section(section(self.user, "auth-provider"), "config"), "id-token"):
                user["token"] = token
        config = SingleConfig(
            context_name="",
            context=models.Context(cluster=""),
            cluster=msgspec.convert(self.cluster, models.Cluster, strict=False),
            user=msgspec.convert(user, models.User, strict=False),
        )
        proxy = text(self.cluster, "proxy-url") or _proxy_from_environment(self.url)
        client = client_adapter.Client(config, client_adapter.ConnectionParams(proxy=proxy, trust_env=False))
        client.headers = [*client.headers.items(), *_impersonation(self.user)]
        return client


def from_kubeconfig(path: Path) -> ApiServer:
    try:
        documents = list(yaml_documents(iter([read_text(path, _EXPECTED)])))
    except Unreadable as error:
        raise bad_line(path, error.line, "not valid YAML", _EXPECTED) from None
    config = next((body for _, body, _ in documents if isinstance(body, dict) and body.get("clusters")), {})
    if not config.get("contexts"):
        raise bad_line(path, 1, "it has no `clusters` and `contexts`", _EXPECTED)
    context = _entry(config, "context", text(config, "current-context"))
    cluster, user = (_entry(config, part, text(context, part)) for part in ("cluster", "user"))
    server = text(cluster, "server") or ""
    cluster["server"] = server if "://" in server else f"https://{server}"
    try:
        host = urlsplit(cluster["server"]).hostname
    except ValueError:
        host = None
    if not host:  # kubectl would try localhost:8080, which nobody asked for
        raise bad_line(path, 1, "its current-context names no complete cluster and user", _ADVICE)
    folder = path.absolute().parent
    for entry in (cluster, user):
        entry |= {key: str(folder / name) for key in _PATH_KEYS if (name := text(entry, key))}
    if "/" in (command := text(section(user, "exec"), "command") or ""):  # a bare name is looked up in PATH
        user["exec"] = user["exec"] | {"command": str(folder / command)}
    return ApiServer(cluster, user)


def _entry(config: Object, part: str, name: str | None) -> Object:
    named = next((entry for entry in sections(config, f"{part}s") if text(entry, "name") == name), {})
    return {key: value for key, value in section(named, part).items() if value not in (None, "")}


def from_service_account(directory: Path) -> ApiServer | None:
    try:
        config = KubeConfig.from_service_account(directory).get()
    except (ConfigError, KeyError, OSError):
        return None
    return (
        ApiServer(msgspec.to_builtins(config.cluster), msgspec.to_builtins(config.user)) if config else None
    )


def _plugin_credentials(plugin: Object, cluster: Object) -> Object:
    """Run it as client-go does (the ExecCredential API), for a token or a client certificate."""
    command = text(plugin, "command") or ""
    interactive = text(plugin, "interactiveMode") != "Never" and bool(sys.stdin) and sys.stdin.isatty()
    spec: Object = {"interactive": interactive}
    if truth(text(plugin, "provideClusterInfo")):
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": text(plugin, "apiVersion"), "kind": "ExecCredential", "spec": spec}
    variables = {str(e.get("name")): str(e.get("value") or "") for e in sections(plugin, "env")}
    try:
        # Its stderr is the user's: that is where it asks for a password or shows a sign-in link.
        done = subprocess.run(
            [command, *texts(plugin, "args")],
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=PLUGIN_S,
        )
    except FileNotFoundError:
        hint = text(plugin, "installHint")
        raise ConfigError(
            f"its credential plugin {command} is not installed{f' ({hint})' if hint else ''}"
        ) from None
    except subprocess.TimeoutExpired:
        raise ConfigError(f"its credential plugin {command} gave no answer in {PLUGIN_S:.0f} s") from None
    if done.returncode:
        raise ConfigError(f"its credential plugin {command} exited with {done.returncode}")
    try:
        status = dict(json.loads(done.stdout)["status"])
    except (ValueError, KeyError, TypeError):
        raise ConfigError(f"its credential plugin {command} printed no ExecCredential") from None
    pem = {"client-certificate-data": "clientCertificateData", "client-key-data": "clientKeyData"}
    found = {key: _base64(value.encode()) for key, name in pem.items() if (value := text(status, name))}
    return found | {"token": text(status, "token")}


def _cluster_info(cluster: Object) -> Object:
    info: Object = {key: cluster[key] for key in _TOLD_TO_PLUGINS if key in cluster}
    if authority := text(cluster, "certificate-authority"):
        info["certificate-authority-data"] = _base64(Path(authority).read_bytes())
    if truth(text(cluster, "insecure-skip-tls-verify")):
        info["insecure-skip-tls-verify"] = True
    extensions = {text(entry, "name"): entry.get("extension") for entry in sections(cluster, "extensions")}
    return info | {"config": extensions.get("client.authentication.k8s.io/exec")}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _impersonation(user: Object) -> list[tuple[str, str]]:
    names = {"as": "User", "as-uid": "Uid", "as-groups": "Group"}
    headers = [(name, value) for key, name in names.items() for value in texts(user, key)]
    extra = section(user, "as-user-extra")
    headers += [(f"Extra-{quote(key, safe='')}", value) for key in extra for value in texts(extra, key)]
    return [(f"Impersonate-{name}", value) for name, value in headers]


def _proxy_from_environment(url: str) -> str | None:
    """Unlike Python, Go never sends loopback to a proxy, and takes ranges and `*.domain` in NO_PROXY."""
    parts, proxies = urlsplit(url), getproxies_environment()
    exempt = [entry.strip().removeprefix("*.") for entry in proxies.get("no", "").split(",")]
    if "*" in exempt or proxy_bypass_environment(parts.netloc, {"no": ",".join([*exempt, "localhost"])}):
        return None
    if any(in_subnet(parts.hostname or "", entry) for entry in [*exempt, "127.0.0.0/8", "::1"]):
        return None
    proxy = proxies.get(parts.scheme)
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"
