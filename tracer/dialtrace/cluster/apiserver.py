"""List the cluster's objects from its API server, which may well be the thing that is down."""

import queue
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

import yaml
from lightkube import KubeConfig
from lightkube.config.client_adapter import Client as open_client
from lightkube.config.client_adapter import ConnectionParams
from lightkube.config.kubeconfig import SingleConfig
from lightkube.config.models import User
from lightkube.core.exceptions import ConfigError

from dialtrace.cluster.fields import Object, section, sections, text
from dialtrace.cluster.inventory import Inventory
from dialtrace.cluster.saved_text import bad_line, read_text
from dialtrace.text import printable

# Everything that is ever asked for. deploy/access/rbac.yaml grants exactly this.
COLLECTIONS = {
    "Node": "/api/v1/nodes",
    "Infrastructure": "/apis/config.openshift.io/v1/infrastructures",
    "Service": "/api/v1/services",
    "Endpoints": "/api/v1/endpoints",
    "EndpointSlice": "/apis/discovery.k8s.io/v1/endpointslices",
    "Pod": "/api/v1/pods",
}
PAGE_OBJECTS = 500  # kubectl's own page size: bounds memory here and in the API server
FIRST_ANSWER_S = 5.0  # a healthy server answers in milliseconds, and the trace is waiting
NEXT_PAGE_S = 10.0  # a page of pods is several megabytes

_EXPECTED = "--kubeconfig takes a file such as ~/.kube/config; objects go to --cluster."


@dataclass(frozen=True)
class ApiServer:
    config: SingleConfig
    proxy_url: str | None = None
    tls_server_name: str | None = None


@dataclass(frozen=True)
class _Page:
    kind: str
    items: list[Object]
    forbidden: bool = False


def from_kubeconfig(path: Path) -> ApiServer:
    try:
        document = yaml.safe_load(read_text(path, _EXPECTED))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise bad_line(path, mark.line + 1 if mark else 1, "not valid YAML", _EXPECTED) from None
    if not isinstance(document, dict) or not document.get("clusters") or not document.get("contexts"):
        raise bad_line(path, 1, "it has no `clusters` and `contexts`", _EXPECTED)
    try:
        config = KubeConfig.from_dict(document | {"users": document.get("users") or []}, path).get()
    except (ConfigError, KeyError, TypeError, ValueError):
        config = None
    clusters = (
        c for c in sections(document, "clusters") if config and c.get("name") == config.context.cluster
    )
    settings = section(next(clusters, {}), "cluster")
    # Without a server lightkube would try localhost:8080, which nobody asked for.
    if config is None or text(settings, "server") is None:
        advice = "Check it with `kubectl config view --minify`."
        raise bad_line(path, 1, "its current-context names no complete cluster and user", advice)
    if config.user and config.user.exec:
        # lightkube knows only the beta version of credential plugins, which answer alike in both.
        config.user.exec.apiVersion = "client.authentication.k8s.io/v1beta1"
    return ApiServer(config, text(settings, "proxy-url"), text(settings, "tls-server-name"))


def from_service_account(directory: Path) -> ApiServer | None:
    try:
        config = KubeConfig.from_service_account(directory).get()
    except (ConfigError, KeyError, OSError):
        return None
    return ApiServer(config) if config else None


def read_api_server(server: ApiServer, inventory: Inventory, warn: Callable[[str], None]) -> None:
    """Add what can be had. Whatever goes wrong is a warning: a trace without names beats none."""
    where = printable(server.config.cluster.server)
    forbidden: list[str] = []
    answered = False
    try:
        for page in _with_deadlines(_pages(server)):
            answered = True
            forbidden += [page.kind] if page.forbidden else []
            for item in page.items:
                inventory.add(item | {"kind": page.kind})
    except Exception as error:  # TLS, HTTP, JSON and credential plugins each have their own
        reason = printable(str(error) or type(error).__name__)[:200]
        if answered:
            inventory.cut_short(f"the listing from {where} was cut short: {reason}", to_warn=True)
            return
        warn(
            f"cannot read the cluster context from {where}: {reason}. "
            "Going on without it; saved objects can be given with --cluster."
        )
    if forbidden:
        warn(f"{where} forbids this user to list {', '.join(forbidden)}. Going on without them.")


def _pages(server: ApiServer) -> Iterator[_Page]:
    extensions = {"sni_hostname": server.tls_server_name} if server.tls_server_name else {}
    config = server.config._replace(user=server.config.user or User())
    with open_client(config, ConnectionParams(proxy=server.proxy_url)) as client:
        for kind, path in COLLECTIONS.items():
            query: dict[str, Any] = {"limit": PAGE_OBJECTS}
            while True:
                response = client.get(path, params=query, extensions=extensions)
                status = response.status_code
                if status == HTTPStatus.FORBIDDEN or (status == HTTPStatus.NOT_FOUND and kind != "Node"):
                    yield _Page(kind, [], forbidden=status == HTTPStatus.FORBIDDEN)
                    break
                if status != HTTPStatus.OK:
                    raise ConnectionError(f"it answered {status} {response.reason_phrase}")
                body = response.json()
                yield _Page(kind, sections(body, "items"))
                query["continue"] = text(section(body, "metadata"), "continue")
                if query["continue"] is None:
                    break


def _with_deadlines(pages: Iterator[_Page]) -> Iterator[_Page]:
    """Socket timeouts do not cover a DNS look-up or a credential plugin; a thread left behind does."""
    results: queue.SimpleQueue[_Page | Exception | None] = queue.SimpleQueue()
    wanted = threading.Semaphore()

    def fetch() -> None:
        try:
            for page in pages:
                results.put(page)
                if not wanted.acquire(timeout=NEXT_PAGE_S):
                    return
            results.put(None)
        except Exception as error:
            results.put(error)

    threading.Thread(target=fetch, name="api-server", daemon=True).start()
    patience_s = FIRST_ANSWER_S
    while True:
        try:
            result = results.get(timeout=patience_s)
        except queue.Empty:
            raise TimeoutError(f"no answer in {patience_s:.0f} s") from None
        if result is None:
            return
        if isinstance(result, Exception):
            raise result
        yield result
        wanted.release()
        patience_s = NEXT_PAGE_S
