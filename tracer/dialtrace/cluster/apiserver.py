"""List the cluster's objects from its API server, which may well be the thing that is down."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from http import HTTPStatus
from typing import Any, NamedTuple

from dialtrace.cluster.fields import Object, number, section, sections, text
from dialtrace.cluster.inventory import Inventory
from dialtrace.cluster.kubeconfig import ApiServer
from dialtrace.cluster.networking import KUBEADM_CONFIG
from dialtrace.text import printable


class Collection(NamedTuple):
    kind: str
    path: str


_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
_OPENSHIFT = "/apis/config.openshift.io/v1"
# Everything that is ever asked for. deploy/access/rbac.yaml grants exactly this.
COLLECTIONS = (
    Collection("Node", "/api/v1/nodes"),
    Collection("ConfigMap", f"/api/v1/namespaces/kube-system/configmaps/{KUBEADM_CONFIG}"),
    Collection("Infrastructure", f"{_OPENSHIFT}/infrastructures"),
    Collection("Service", "/api/v1/services"),
    Collection("Endpoints", "/api/v1/endpoints"),
    Collection("EndpointSlice", "/apis/discovery.k8s.io/v1/endpointslices"),
    Collection("ValidatingWebhookConfiguration", f"{_ADMISSION}/validatingwebhookconfigurations"),
    Collection("MutatingWebhookConfiguration", f"{_ADMISSION}/mutatingwebhookconfigurations"),
    Collection("APIService", "/apis/apiregistration.k8s.io/v1/apiservices"),
    Collection("ServiceCIDR", "/apis/networking.k8s.io/v1/servicecidrs"),
    Collection("Network", f"{_OPENSHIFT}/networks"),
    Collection("Network", "/apis/operator.openshift.io/v1/networks"),
    Collection("Proxy", f"{_OPENSHIFT}/proxies"),
    Collection("Pod", "/api/v1/pods"),
    Collection("Route", "/apis/route.openshift.io/v1/routes"),  # last: an aggregated API, which may hang
)
PAGE_OBJECTS = 500  # kubectl's own page size: bounds memory here and in the API server
FIRST_ANSWER_S = 5.0  # a healthy server answers in milliseconds, and the trace is waiting
NEXT_PAGE_S = 10.0  # a page of pods is several megabytes
_RETRIES = 10  # as client-go
_LONGEST_RETRY_AFTER_S = 30
_EXPIRIES = 3


class _Refused(Exception):
    """The server answered, and not with objects."""

    def __init__(self, response: Any) -> None:
        super().__init__(f"it answered {response.status_code} {response.reason_phrase}")


def read_api_server(server: ApiServer, inventory: Inventory, warn: Callable[[str], None]) -> None:
    """Add what can be had. Whatever goes wrong is a warning: a trace without names beats none."""
    where, lister = printable(server.url), _Lister(server, inventory)

    def cut_short(kind: str, error: Exception) -> None:
        sentence = f"the listing from {where} was cut short at {kind} objects: {_reason(error)}"
        inventory.cut_short(sentence, to_warn=True)

    try:
        with server.open_client() as client:
            for collection in COLLECTIONS:
                try:
                    lister.read(client, collection)
                except _Refused as error:
                    if not lister.answered:
                        raise
                    cut_short(collection.kind, error)
    except Exception as error:  # TLS, HTTP, JSON and credential plugins each have their own
        if lister.answered:
            cut_short(collection.kind, error)
        else:
            warn(
                f"cannot read the cluster context from {where}: {_reason(error)}. "
                "Going on without it; saved objects can be given with --cluster."
            )
    if lister.forbidden:
        kinds = ", ".join(dict.fromkeys(lister.forbidden))
        warn(f"{where} forbids this user to list {kinds}. Going on without them.")


def _reason(error: Exception) -> str:
    return printable(str(error) or type(error).__name__)[:200]


class _Lister:
    def __init__(self, server: ApiServer, inventory: Inventory) -> None:
        self._extensions, self._inventory = server.request_extensions, inventory
        self.answered = False
        self.forbidden: list[str] = []

    def read(self, client: Any, collection: Collection) -> None:
        kind, token, pages, expiries = collection.kind, None, 0, 0
        while True:
            query = {"limit": PAGE_OBJECTS} | ({"continue": token} if token else {})
            response = self._get(client, collection.path, query)
            status = response.status_code
            if status == HTTPStatus.GONE and token and expiries < _EXPIRIES:
                # etcd has compacted the snapshot being paged through. What is read twice is kept once.
                token, expiries = None, expiries + 1
                continue
            if not pages and status == HTTPStatus.NOT_FOUND and kind != "Node":
                return
            if not pages and status == HTTPStatus.FORBIDDEN:
                self.forbidden.append(kind)
                return
            if status != HTTPStatus.OK:
                raise _Refused(response)
            body = response.json()
            self.answered, pages = True, pages + 1
            for item in sections(body, "items") if "items" in body else [body]:
                self._inventory.add(item | {"kind": kind})
            token = text(section(body, "metadata"), "continue")
            if token is None:
                return

    def _get(self, client: Any, path: str, query: Object) -> Any:
        def request() -> Any:
            return client.get(path, params=query, extensions=self._extensions)

        for _ in range(_RETRIES):
            response = _within(NEXT_PAGE_S if self.answered else FIRST_ANSWER_S, request)
            wait_s = number(response.headers.get("Retry-After"))
            busy = response.status_code == HTTPStatus.TOO_MANY_REQUESTS or response.is_server_error
            if not busy or wait_s is None or wait_s > _LONGEST_RETRY_AFTER_S:
                break
            time.sleep(wait_s)
        return response


def _within(patience_s: float, work: Callable[[], Any]) -> Any:
    """Socket timeouts do not cover a DNS lookup or a trickle of bytes; a thread left behind does."""
    result: Future[Any] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    thread = threading.Thread(target=run, name="api-server", daemon=True)
    thread.start()
    thread.join(patience_s)
    if not result.done():
        raise TimeoutError(f"no answer in {patience_s:.0f} s")
    return result.result()
