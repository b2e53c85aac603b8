"""The columns that only text fills, in the flow table and among the lookups."""

from enum import StrEnum

from dialtrace.flows.columns import FLAG, INT, SMALL, TEXT, Roll, column


class Symptom(StrEnum):
    """What a line proves. logs/phrases.py has the words for each."""

    ACCEPTED = "accepted"  # TCP connected; nothing more is known
    ANSWERED = "answered"  # the server replied, if only with a 403
    # The connect failed
    TIMEOUT = "timeout"
    REFUSED = "refused"
    NO_ROUTE = "no_route"
    NO_NETWORK = "no_network"
    NO_PORT = "no_port"
    BARRED = "barred"  # by the client's own kernel
    NO_CONNECTION = "no_connection"  # the client gave up during the connect or the TLS handshake
    CUT_OFF = "cut_off"  # the line ends before it says how
    CONNTRACK_FULL = "conntrack_full"
    QUEUE_FULL = "queue_full"
    # It connected, and then
    TLS_TIMEOUT = "tls_timeout"
    TLS_ERROR = "tls_error"
    BAD_CERTIFICATE = "bad_certificate"
    CLOSED = "closed"
    WENT_SILENT = "went_silent"
    NO_REPLY = "no_reply"  # at a stage that the line does not give
    # Something in between
    PROXY_FAILED = "proxy_failed"
    PROXY_DENIED = "proxy_denied"
    NO_ENDPOINTS = "no_endpoints"
    NO_AGENT = "no_agent"
    DUPLICATE_SERVER = "duplicate_server"
    BACKEND_DOWN = "backend_down"
    NO_BACKEND = "no_backend"
    # Lookups
    RESOLVED = "resolved"
    NO_SUCH_NAME = "no_such_name"
    RESOLVER_FAILED = "resolver_failed"
    RESOLVER_SILENT = "resolver_silent"


SUCCESSES = frozenset({Symptom.ACCEPTED, Symptom.ANSWERED, Symptom.RESOLVED})
LOOKUPS = frozenset(
    {Symptom.RESOLVED, Symptom.NO_SUCH_NAME, Symptom.RESOLVER_FAILED, Symptom.RESOLVER_SILENT}
)


class Callee(StrEnum):
    """What the client was trying to reach."""

    API = "api"
    KUBELET = "kubelet"
    ETCD = "etcd"
    ETCD_PEER = "etcd_peer"
    WEBHOOK = "webhook"
    API_SERVICE = "api_service"
    KONNECTIVITY = "konnectivity"
    BACKEND = "backend"  # of a load balancer
    POD_NETWORK = "pod_network"  # OpenShift's network-check-target
    PROBE = "probe"
    REGISTRY = "registry"
    CLIENT = "client"  # the line is a server's complaint about one of its clients


class LoggedColumns:
    origin: str | None = column(TEXT, "The file of text that the row came from.", Roll.READ)
    origin_line: int | None = column(INT, "Its line, counted from 1.", Roll.READ)
    origin_block: int | None = column(INT, "Which excerpt of that file holds it, counted from 1.", Roll.READ)
    error: str | None = column(TEXT, "The line's own words for what happened.", Roll.READ)
    symptom: str | None = column(TEXT, "What those words prove, such as `tls_timeout`.", Roll.READ)
    callee: str | None = column(TEXT, "What was being called, such as `api` or `webhook`.", Roll.READ)
    subject: str | None = column(TEXT, "The Service, pod, etcd member or backend that is named.", Roll.READ)
    repeats: int | None = column(INT, "How many failures the line stands for, as an Event does.", Roll.READ)
    tunnels_held: int | None = column(SMALL, "A konnectivity agent's `clientsCount`.", Roll.READ)
    tunnels_wanted: int | None = column(SMALL, "Its `serverCount`.", Roll.READ)
    time_assumed: bool | None = column(FLAG, "The line gives no year or no time zone.", Roll.READ)
