"""The fixed strings of Go, Kubernetes and the tools around them, and what each proves.

Patterns are matched against a message with its quotes unescaped and its white space squeezed. Every
repetition in them is bounded, so matching takes time linear in the message. Each has an anchor, a
literal that any match contains: lines that hold no anchor never reach Python.

Groups: `host` and `port` were dialled, `client` dialled them, `name` was looked up at `resolver`,
`subject` and `namespace` name an object, `status` is a proxy's answer, and `error` is what to quote.
"""

import re
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from functools import cached_property

from dialtrace.flows import ports
from dialtrace.flows.logged import Callee, Symptom

_PARTS = {
    "{to}": r"(?P<host>{host}):(?P<port>\d{1,5})",
    "{from}": r"(?P<client>{host}):\d{1,5}->",
    "{lookup}": r"lookup (?P<name>{name})(?: on (?P<resolver>{host}):\d{1,5})?: ",
    "{host}": r"(?:\[[\w:.%-]{2,64}\]|[\w.*<-]{1,253}+>?)",
    "{bare}": r"[\w.:\[\]-]{1,253}",  # as curl and nc print it: IPv6 has no brackets
    "{name}": r"[\w.-]{1,253}+",
}


def _compiled(pattern: str) -> re.Pattern[str]:
    for part, meaning in _PARTS.items():
        pattern = pattern.replace(part, meaning)
    return re.compile(pattern)


class Needs(Enum):
    NOTHING = auto()
    TARGET = auto()  # the words are common, and count only after a URL or kubectl's preamble
    SOLITUDE = auto()  # they only wrap an error, and count only where that is not known


@dataclass(frozen=True)
class Phrase:
    anchor: str
    symptom: Symptom | None  # None hides the words from the phrases that they overlap
    pattern: str = ""  # the anchor itself, unless given
    callee: Callee | None = None
    needs: Needs = Needs.NOTHING

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return _compiled(self.pattern or re.escape(self.anchor))


# How a connect ends, by the words of Go on Linux, macOS and Windows, and of strerror. A pager may cut them.
ENDINGS: dict[Symptom, str] = {
    Symptom.TIMEOUT: r"i/o(?: timeout)?|(?:connection|operation) ti(?:med out)?|timed out|timeout was reached"
    r"|a connection attempt failed|context deadline exceeded|timeout|etimedout",
    Symptom.REFUSED: r"connection ref(?:used)?|no connection could be made|couldn't connect to server"
    r"|could not connect to server|econnrefused",
    Symptom.NO_ROUTE: r"no r(?:oute to host)?|host is (?:down|unreachable)"
    r"|a socket operation was attempted to an unreachable host|ehostunreach",
    Symptom.NO_NETWORK: r"network is (?:unreachable|down)"
    r"|a socket operation was attempted to an unreachable network|enetunreach",
    Symptom.NO_PORT: r"can(?:no|')t assign requested address|only one usage of each socket address",
    Symptom.BARRED: r"operation not permitted|permission denied|an attempt was made to access a socket",
}
_ENDING = "(?P<ending>(?i:" + "|".join(ENDINGS.values()) + "))"
_DIAL = r"dial tcp[46]? (?:{from})?{to}"
_SYSCALL = r"(?:(?:connect|connectex|getsockopt|bind): )?"
STATUS_CODES = {
    "Bad Request": 400,
    "Forbidden": 403,
    "Not Found": 404,
    "Method Not Allowed": 405,
    "Proxy Authentication Required": 407,
    "Internal Server Error": 500,
    "Bad Gateway": 502,
    "Service Unavailable": 503,
    "Gateway Timeout": 504,
    "Gateway Time-out": 504,
    "Access violation": 403,  # tinyproxy
    "Access denied": 403,
    "Filtered": 403,
    "Tunnel or SSL Forbidden": 403,  # Traffic Server
    "authenticationrequired": 407,  # McAfee Web Gateway
    "cannotconnect": 502,
    "notresolvable": 502,
}

_AFTER_REQUEST = r'(?:(?<=": )|(?<=the server: )|(?<=\ds: )|(?<=\d: ))'
_S, _C = Symptom, Callee

# Of two that overlap, the one that starts first wins, and then the one listed first.
# A phrase with an `ending` group takes its symptom from ENDINGS.
PHRASES = (
    # Go's net and net/http
    Phrase("proxyconnect tcp", _S.PROXY_FAILED, rf"proxyconnect tcp: {_DIAL}(?:: {_SYSCALL}{_ENDING})?"),
    Phrase(
        "proxyconnect tcp",
        _S.PROXY_FAILED,
        r"proxyconnect tcp: (?:dial tcp: lookup (?P<host>{name})(?: on {host}:\d{1,5})?)?[\w :/]{0,60}",
    ),
    Phrase("dial tcp", None, rf"{_DIAL}: operation was cancel"),
    Phrase("dial tcp", _S.TIMEOUT, rf"{_DIAL}: {_SYSCALL}{_ENDING}"),
    Phrase("dial tcp", _S.CUT_OFF, rf"{_DIAL}:(?: [\w :/]{{0,40}})?"),
    Phrase("dial tcp: i/o timeout", _S.TIMEOUT),
    Phrase("lookup ", _S.NO_SUCH_NAME, r"{lookup}(?:getaddrinfow: )?(?i:no such host)"),
    Phrase(
        "lookup ",
        _S.RESOLVER_FAILED,
        r"{lookup}(?:server misbehaving|Temporary failure in name resolution|no answer from DNS server|"
        r"(?:read|write|dial) udp \S{1,140} \w{4,8}: (?:connection refused|no route to host|"
        r"network is unreachable|operation not permitted))",
    ),
    Phrase("lookup ", _S.RESOLVER_SILENT, r"{lookup}(?:(?:read|dial) (?:udp|tcp) \S{1,140} )?i/o timeout"),
    Phrase("TLS handshake timeout", _S.TLS_TIMEOUT, r"(?:net/http: )?TLS handshake timeout"),
    Phrase("request canceled while waiting for connection", _S.NO_CONNECTION),
    Phrase("http2: client connection lost", _S.WENT_SILENT),
    Phrase(
        "read tcp",
        _S.WENT_SILENT,
        r"read tcp {from}{to}: (?:read: (?:connection|operation) timed out|read: no route to host)",
    ),
    Phrase("read tcp", _S.NO_REPLY, r"read tcp {from}{to}: i/o timeout"),
    Phrase(
        "connection reset by peer",
        _S.CLOSED,
        r"(?:read|write) tcp {from}{to}: \w{4,5}: connection reset by peer",
    ),
    Phrase(
        "wsarecv: ", _S.CLOSED, r"read tcp {from}{to}: wsarecv: An existing connection was forcibly closed"
    ),
    Phrase(": EOF", _S.CLOSED, r"(?<=: )EOF\b", needs=Needs.TARGET),
    Phrase(": unexpected EOF", _S.CLOSED, rf"{_AFTER_REQUEST}unexpected EOF", needs=Needs.TARGET),
    Phrase("Client.Timeout exceeded", _S.NO_REPLY, needs=Needs.TARGET),
    Phrase("context deadline exceeded", _S.NO_REPLY, needs=Needs.TARGET),
    Phrase("timeout awaiting response headers", _S.NO_REPLY, needs=Needs.TARGET),
    # Go gives a proxy's answer to CONNECT as its bare status text.
    *(
        Phrase(
            f": {text}", _S.PROXY_DENIED, rf"{_AFTER_REQUEST}(?P<status>{text})\b(?!:)", needs=Needs.TARGET
        )
        for text in STATUS_CODES
    ),
    # crypto/x509 and crypto/tls
    Phrase(
        "x509: certificate is valid for",
        _S.BAD_CERTIFICATE,
        r"x509: certificate is valid for (?:[\w.:*-]{1,253}+, ?){1,200}+not (?P<meant>[\w.:-]{0,252}\w)",
    ),
    Phrase(
        "x509: cannot validate certificate for",
        _S.BAD_CERTIFICATE,
        r"x509: cannot validate certificate for "
        r"(?P<meant>{bare}) because it doesn'{1,2}t contain any IP SANs",
    ),
    Phrase(
        "x509: certificate ",
        _S.BAD_CERTIFICATE,
        r"x509: certificate (?:has expired(?: or is not yet valid)?|signed by unknown authority|is valid for|"
        r"is not valid for any names|relies on legacy Common Name field|specifies an incompatible key usage)",
    ),
    # On macOS, Go passes on the system's words.
    Phrase(" certificate is ", _S.BAD_CERTIFICATE, r'x509: "[^"]{1,253}" certificate is [a-z ]{1,30}'),
    Phrase(
        "remote error: tls: ",
        _S.BAD_CERTIFICATE,
        r"remote error: tls: (?:(?:bad|expired|unknown|revoked) certificate(?: authority)?"
        r"|certificate required)",
    ),
    Phrase(
        "remote error: tls: ",
        _S.TLS_ERROR,
        r"remote error: tls: (?:handshake failure|internal error|protocol version not supported|"
        r"unrecognized name|no application protocol|insufficient security level)",
    ),
    Phrase("first record does not look like a TLS handshake", _S.TLS_ERROR),
    Phrase("server gave HTTP response to HTTPS client", _S.TLS_ERROR),
    # gRPC
    Phrase("authentication handshake failed: context deadline exceeded", _S.TLS_TIMEOUT),
    Phrase("keepalive ping failed to receive ACK", _S.WENT_SILENT),
    # kubectl, client-go and the API server
    Phrase(
        "The connection to the server",
        _S.REFUSED,
        r"The connection to the server (?P<host>{host})(?::(?P<port>\d{1,5}))? was refused",
        _C.API,
    ),
    Phrase("is forbidden: User", _S.ANSWERED, callee=_C.API),
    Phrase("You must be logged in to the server", _S.ANSWERED, callee=_C.API),
    Phrase("Successfully registered node", _S.ANSWERED, callee=_C.API),
    Phrase("Node was previously registered", _S.ANSWERED, callee=_C.API),
    Phrase("uccessfully acquired lease", _S.ANSWERED, r"[Ss]uccessfully acquired lease", _C.API),
    Phrase("uccessfully renewed lease", _S.ANSWERED, r"[Ss]uccessfully renewed lease", _C.API),
    Phrase("Successfully retrieved node IP", _S.ANSWERED, callee=_C.API),
    # The API server fills this cache from etcd.
    Phrase(
        "aches are synced", _S.ANSWERED, r'Caches are synced(?: for |" controller=")autoregister', _C.ETCD
    ),
    Phrase("aches are synced", _S.ANSWERED, r"[Cc]aches are synced", _C.API),
    Phrase("Caches populated", _S.ANSWERED, callee=_C.API),
    Phrase("This node has joined the cluster", _S.ANSWERED, callee=_C.API),
    Phrase("The API server is healthy after", _S.ANSWERED, callee=_C.API),
    Phrase("All control plane components are healthy after", _S.ANSWERED, callee=_C.API),
    Phrase(
        "no endpoints available for service",
        _S.NO_ENDPOINTS,
        r'no endpoints available for service "?(?:https?:)?(?P<subject>[a-z0-9-]{1,63})',
    ),
    Phrase(
        "have no addresses",
        _S.NO_ENDPOINTS,
        r'endpoint(?:slice)?s for service/(?P<subject>{name}) in "(?P<namespace>{name})" have no addresses',
        _C.API_SERVICE,
    ),
    Phrase(
        "(MissingEndpoints)",
        _S.NO_ENDPOINTS,
        r"(?<!\S)(?P<namespace>{name})/(?P<subject>{name}) False \(MissingEndpoints\)",
        _C.API_SERVICE,
    ),
    Phrase(
        "while dialing",
        _S.NO_AGENT,
        r"proxy error from \S{1,100} while dialing {to}, code 50[023]",
        _C.KUBELET,
    ),
    # Calico and Cilium
    Phrase("Datastore connection verified", _S.ANSWERED, callee=_C.API),
    Phrase("Connected to apiserver", _S.ANSWERED, callee=_C.API),
    # OpenShift's installer, Ignition and connectivity checker
    Phrase("API v1.", _S.ANSWERED, r"API v1\.\d{1,3}\.\S{1,60} up\b", _C.API),
    Phrase("GET result: OK", _S.ANSWERED, callee=_C.API),
    Phrase("connection to ", _S.ACCEPTED, r"(?:TCP|tcp) connection to {to} succeeded"),
    # konnectivity
    Phrase("No agent available", _S.NO_AGENT, r'(?:(?<=: )|(?<==")|(?<== ))No agent available'),
    Phrase("No backend available", _S.NO_AGENT, r'(?:(?<=: )|(?<==")|(?<== ))No backend available'),
    Phrase(
        "duplicate server",
        _S.DUPLICATE_SERVER,
        r'(?P<error>duplicate server)(?:" serverID="|: )(?P<subject>[\w-]{1,64})"?'
        r"(?: serverCount=(?P<wanted>\d{1,4}) clientsCount=(?P<held>\d{1,4}))?",
        _C.KONNECTIVITY,
    ),
    Phrase(
        "sync added client connecting to proxy server",
        _S.ANSWERED,
        r'(?P<error>sync added client connecting to proxy server)(?:" serverID="(?P<subject>[\w-]{1,64}))?',
        _C.KONNECTIVITY,
    ),
    # k3s and RKE2
    Phrase("onnected to proxy", _S.ANSWERED, r'(?:Remotedialer c|C)onnected to proxy(?=")', _C.API),
    # etcd
    Phrase("became active", _S.ANSWERED, r"peer (?:[0-9a-f]{8,16} )?became active", _C.ETCD_PEER),
    Phrase(
        "TCP streaming connection with",
        _S.ANSWERED,
        r"established (?:a )?TCP streaming connection",
        _C.ETCD_PEER,
    ),
    Phrase(
        "became inactive",
        _S.NO_REPLY,
        r"peer (?:[0-9a-f]{8,16} )?became inactive",
        _C.ETCD_PEER,
        Needs.SOLITUDE,
    ),
    Phrase("prober detected unhealthy status", _S.NO_REPLY, callee=_C.ETCD_PEER, needs=Needs.SOLITUDE),
    Phrase(" is healthy", _S.ANSWERED, r"(?<![\w.\[:-])(?:https?://)?{to} is healthy"),
    # haproxy
    Phrase(
        " is DOWN",
        _S.BACKEND_DOWN,
        r"Server (?P<subject>{name}/{bare}) is DOWN(?:, reason: [\w ]{1,40}(?:, code: \d{3})?"
        r'(?:, info: "[^"]{0,60}")?)?',
        _C.BACKEND,
    ),
    Phrase(" is UP", _S.ANSWERED, r"Server (?P<subject>{name}/{bare}) is UP", _C.BACKEND),
    Phrase(
        "has no server available",
        _S.NO_BACKEND,
        r"(?:backend|proxy) '?(?P<subject>{name})'? has no server available",
        _C.BACKEND,
    ),
    # CoreDNS
    Phrase(
        "plugin/errors: ",
        _S.RESOLVER_SILENT,
        r"plugin/errors: \d (?P<name>{name}) A{1,4}: (?:read|dial) (?:udp|tcp) (?:{from})?"
        r"(?P<resolver>{host}):\d{1,5}: (?:i/o timeout|\w{4,7}: [a-z ]{1,30})",
    ),
    # curl, nc and telnet
    Phrase(
        "onnect to ",
        _S.TIMEOUT,
        r"(?:Failed to connect|Failed connect|connect) to (?P<host>{bare}?)(?: \((?P<address>{bare})\))?"
        r"(?: port |:)(?P<port>\d{1,5})(?: from \S{1,64} port \d{1,5})?(?: \(tcp\))?"
        rf"(?: after \d{{1,9}} ms)?(?: failed)?[:;]? {_ENDING}",
    ),
    Phrase("Ncat: ", _S.TIMEOUT, rf"Ncat: {_ENDING}"),
    Phrase("Unable to connect to remote host", _S.TIMEOUT, rf"Unable to connect to remote host: {_ENDING}"),
    Phrase("curl: (28) ", _S.TIMEOUT, r"curl: \(28\) Connection time(?:d out|out)"),
    Phrase(
        "curl: (28) ",
        _S.TLS_TIMEOUT,
        r"curl: \(28\) (?:SSL connection timeout"
        r"|Operation timed out after \d{1,9} milliseconds with 0 out of 0)",
    ),
    Phrase("curl: (28) ", _S.NO_REPLY, r"curl: \(28\) Operation timed out"),
    Phrase("curl: (28) ", _S.RESOLVER_SILENT, r"curl: \(28\) Resolving timed out"),
    Phrase("Could not resolve host", _S.NO_SUCH_NAME, r"Could not resolve host: (?P<name>{name})"),
    Phrase(
        "from proxy after CONNECT", _S.PROXY_DENIED, r"HTTP code (?P<status>\d{3}) from proxy after CONNECT"
    ),
    Phrase("CONNECT tunnel failed", _S.PROXY_DENIED, r"CONNECT tunnel failed, response (?P<status>\d{3})"),
    Phrase(
        "curl: (",
        _S.CLOSED,
        r"curl: \((?:35|52|56)\) [\w :]{0,60}?(?:SSL_ERROR_SYSCALL|SSL_ERROR_ZERO_RETURN|reset by peer|"
        r"unexpected eof|Empty reply from server|Encountered end of file)",
    ),
    Phrase(
        "curl: (",
        _S.BAD_CERTIFICATE,
        r"curl: \((?:35|56)\) [\w :/.]{0,120}?alert (?:bad certificate|certificate required)",
    ),
    Phrase("curl: (35) ", _S.TLS_ERROR, r"curl: \(35\) [\w :/.]{0,100}"),
    Phrase(
        "curl: (60) ", _S.BAD_CERTIFICATE, r"curl: \(60\) SSL certificate problem: certificate has expired"
    ),
    # No cluster's own authority is among those that curl trusts.
    Phrase("curl: (60) ", _S.ACCEPTED, r"curl: \(60\) [\w :']{0,80}"),
    Phrase(
        "Connected to ",
        _S.ACCEPTED,
        r"(?:\* |Ncat: )Connected to (?P<host>{bare}?)(?: \((?P<address>{bare})\) port |:)"
        r"(?P<port>\d{1,5})\b(?!:)",
    ),
    Phrase("Escape character is", _S.ACCEPTED),
    Phrase(
        "] succeeded!",
        _S.ACCEPTED,
        r"Connection to (?P<host>{bare})(?: \((?P<address>{bare})\))?(?: port)? (?P<port>\d{1,5})(?: port)? "
        r"\[tcp/[\w*-]{1,30}\] succeeded",
    ),
    # Python's urllib3
    Phrase(
        "Max retries exceeded",
        _S.TIMEOUT,
        r"\(host='(?P<host>{bare})', port=(?P<port>\d{1,5})\): Max retries exceeded with url: "
        r"(?P<path>\S{1,500})"
        rf".{{0,250}}?(?P<error>(?:\[(?:Errno|WinError) \d{{1,5}}\]|Connection to {{bare}}) {_ENDING})",
    ),
    # Node.js, Java's Netty and nginx's stream proxy
    Phrase("connect E", _S.TIMEOUT, rf"connect {_ENDING} (?P<host>{{bare}}):(?P<port>\d{{1,5}})"),
    Phrase(
        "io.netty.channel.",
        _S.TIMEOUT,
        rf"Exception: (?:\w{{1,20}}\(\.\.\) failed: )?{_ENDING}(?: after \d{{1,9}} ms)?: "
        r"[\w.-]{0,253}+/{to}",
    ),
    Phrase(
        "while connecting to upstream",
        _S.TIMEOUT,
        rf"\(\d{{1,3}}: (?P<error>{_ENDING})\) while connecting to upstream, "
        r'[^"]{0,200}?upstream: "{to}"',
    ),
    # Linux
    Phrase("nf_conntrack: table full, dropping packet", _S.CONNTRACK_FULL),
    Phrase(
        "Possible SYN flooding on port",
        _S.QUEUE_FULL,
        r"Possible SYN flooding on port (?:(?P<host>{host}):)?(?P<port>\d{1,5})\.(?!\d)",
    ),
)

# Words before an error that say who was being called. The first that is found counts.
KUBECTL_PREAMBLES = ("Unable to connect to the server", "The connection to the server")
WATCH_ENDED = "an event from the watch stream"  # it worked until then, and any restart closes it
KUBECTL_RETRY = "couldn't get current server API group list"
CALLEE_MARKS: dict[Callee, tuple[str, ...]] = {
    _C.CLIENT: ("TLS handshake error from", "rejected connection", "Unable to authenticate the request"),
    _C.REGISTRY: (
        "PullImage",
        "ErrImagePull",
        "to pull image",
        "failed to pull",
        "pinging container registry",
    ),
    _C.PROBE: ("robe failed", "robe errored", "probeResult="),
    _C.WEBHOOK: ("ailed calling webhook", "failed calling admission webhook", "conversion webhook for"),
    _C.API_SERVICE: (
        "failing or missing response from",
        "loading OpenAPI spec for",
        "openshift-apiserver-endpoint",
        "openshift-apiserver-service",
    ),
    _C.KUBELET: ("error dialing backend",),
    _C.ETCD_PEER: ("rafthttp", "remote-peer-id", '"peer-id"', "health check for peer"),
    _C.KONNECTIVITY: ("cannot connect once", "cannot sync once"),
    _C.POD_NETWORK: ("network-check-target",),
    _C.API: (
        *KUBECTL_PREAMBLES,
        KUBECTL_RETRY,
        "Kubernetes cluster unreachable",
        "Failed to connect to proxy",
        "Remotedialer proxy error",
        "watch of *",
        "ailed to list *",
        "Unable to register node",
        "kubernetes-apiserver-",
        "kubernetes-default-service",
        "load-balancer-api-",
    ),
}
# These are known by a URL's path. Many applications have an /api/v1 of their own, so that is not enough.
CALLEE_PATHS = {
    _C.KUBELET: re.compile(
        r"/(?:containerLogs|exec|attach|portForward|stats/summary|metrics/(?:resource|cadvisor))\b"
    ),
    _C.API: re.compile(
        r"/apis/(?:[\w-]{1,63}\.[\w.-]{1,253}|apps|autoscaling|batch|extensions|policy)/v\d|"
        r"/(?:apis?|version|healthz|readyz|livez|api/v1)/?\?timeout=|/openapi/v[23]|"
        r"/api/v1/(?:namespaces|nodes|pods|services|endpoints|secrets|configmaps|events|persistentvolume|"
        r"serviceaccounts|replicationcontrollers)|/v1-(?:k3s|rke2)/|/cacerts"
    ),
    _C.REGISTRY: re.compile(r"/v2/(?:$|\S{1,300}/(?:manifests|blobs)/)"),
}
# An API client also fetches tokens and files. Rancher and other gateways put a prefix before the API's paths.
MAY_BE_THE_API = re.compile(r"^/?$|/(?:apis?|openapi|version|healthz|readyz|livez|connect)\b")
CALLEE_PORTS: dict[int, Callee] = {
    **dict.fromkeys((ports.API, 9345, 22623, *ports.API_BALANCERS), _C.API),
    8132: _C.KONNECTIVITY,  # its other port, 8091, is Couchbase's too
    ports.KUBELET: _C.KUBELET,
    2379: _C.ETCD,
    2380: _C.ETCD_PEER,
}

# Where a line says what it was dialling, apart from the error.
URL = _compiled(
    r"\b(?P<scheme>https?|wss)://(?:[^\s/@\"]{1,200}@)?(?P<host>{host})(?::(?P<port>\d{1,5}))?"
    r"(?P<path>/[^\s\"']{0,2000})?"
)
REQUEST = re.compile(
    r'(?:\b(?:Get|Post|Put|Patch|Delete|Head|GET|POST|from|request to) "?'
    r'|(?:url|address|endpoint|URL)"?[=:] ?")'
    r"(?=https?://|wss://)"
)
GRPC_TARGET = _compiled(
    r'(?:Addr"?: "|failed to connect to \{|"target": ?"[\w-]{1,20}://\w{0,20}/)(?:https?://)?{to}'
)
CHECKED = _compiled(r"to establish a TCP connection to {to}")
ETCD_MEMBER = re.compile(r'(?:peer-id": ?"|\bpeer )([0-9a-f]{8,16})\b')
SERVICE_NAME = re.compile(r"([a-z0-9-]{1,63})\.([a-z0-9-]{1,63})\.svc(?:\.|$)")
STATUS_CHANGE = ('changed from "', '" to "')  # an operator's condition: only what follows still holds
EVENT_COUNT = re.compile(r"\(x(\d{1,9}) over ")


class Topic(StrEnum):
    """What a line can say that is no connect, but helps to judge those that are."""

    PROXY = "proxy"
    TUNNEL_HOST = "tunnel_host"
    TUNNEL_PORT = "tunnel_port"
    TUNNEL_URL = "tunnel_url"
    API_URL = "api_url"
    UPSTREAM = "upstream"  # the first server behind k3s's or RKE2's local balancer
    ETCD_MEMBER = "etcd_member"  # its id, then anything, then its peer address
    ETCD_REMOVED = "etcd_removed"  # a member's id
    CRASHING = "crashing"
    PINGED = "pinged"
    LARGE_PING_LOST = "large_ping_lost"
    PROHIBITED = "prohibited"
    MAC = "mac"  # an address, and a MAC address that answered for it


@dataclass(frozen=True)
class Aside:
    anchor: str
    topic: Topic
    pattern: str

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return _compiled(self.pattern)


_PROXY_URL = r"(?:\w{4,7}://)?(?:[^\s/@\"]{1,200}@)?({host}:\d{1,5}|{host}(?=[/\"']))"
ASIDES = (
    Aside(
        ":2380",
        Topic.ETCD_MEMBER,
        r"\b([0-9a-f]{12,16}[,| ]{1,3}started[,| ]{1,3}\S{1,253}[| ]{1,3}https?://{host}):2380",
    ),
    Aside(
        "-peer-urls",
        Topic.ETCD_MEMBER,
        r'(?:added|remote)-peer-id":"([0-9a-f]{12,16}","[a-z-]{1,20}-urls":\["https?://{host}):',
    ),
    Aside("removed-remote-peer-id", Topic.ETCD_REMOVED, r'removed-remote-peer-id": ?"([0-9a-f]{8,16})"'),
    Aside("uses proxy ", Topic.PROXY, rf'uses proxy "{_PROXY_URL}'),
    Aside("Uses proxy env variable", Topic.PROXY, rf"variable (?i:https_proxy|all_proxy) == '{_PROXY_URL}"),
    Aside("HTTPS_PROXY", Topic.PROXY, rf"HTTPS_PROXY(?:=|: | value: )[\"']?{_PROXY_URL}"),
    Aside("https_proxy", Topic.PROXY, rf"https_proxy(?:=|: )[\"']?{_PROXY_URL}"),
    Aside("httpsProxy", Topic.PROXY, rf"httpsProxy\"?: ?\"?{_PROXY_URL}"),
    Aside("ProxyServerHost set to", Topic.TUNNEL_HOST, r'ProxyServerHost set to "({bare})"'),
    Aside("--proxy-server-host", Topic.TUNNEL_HOST, r'--proxy-server-host[= ]"?({bare})'),
    Aside("ProxyServerPort set to", Topic.TUNNEL_PORT, r"ProxyServerPort set to (\d{1,5})"),
    Aside("--proxy-server-port", Topic.TUNNEL_PORT, r'--proxy-server-port[= ]"?(\d{1,5})'),
    Aside("Connecting to proxy", Topic.TUNNEL_URL, r'Connecting to proxy" url="(wss://[^\s"]{1,300})'),
    Aside(
        "Running load balancer",
        Topic.UPSTREAM,
        r"Running load balancer (?:{name} )?\S{1,60} -> \[({host}:\d{1,5})",
    ),
    Aside("server: https://", Topic.API_URL, r"(?<!the )server: https://({host})"),
    Aside("is running at https://", Topic.API_URL, r"(?:plane|master) is running at https://({host})"),
    Aside(
        "restarting failed container=", Topic.CRASHING, r"restarting failed container=(kube-apiserver|etcd) "
    ),
    Aside(
        " Prohibited",
        Topic.PROHIBITED,
        r"From ({bare}?):? icmp_seq=\d{1,6} Destination (?:Host|Net) Prohibited",
    ),
    Aside("reply from ", Topic.MAC, r"reply from ({bare} \[[0-9A-Fa-f:]{17})\]"),
)

ANCHORS = tuple(dict.fromkeys([*(p.anchor for p in PHRASES), *(a.anchor for a in ASIDES)]))
