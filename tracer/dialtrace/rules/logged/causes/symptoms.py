"""The fault that a symptom shows by itself."""

from dialtrace.flows.logged import Callee, Symptom
from dialtrace.logs.phrases import Topic
from dialtrace.logs.statements import host_of
from dialtrace.rules import wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.evidence import inferred
from dialtrace.rules.logged.causes.cause import Cause
from dialtrace.rules.logged.citations import clients, party, remarked, server
from dialtrace.rules.logged.entries import only
from dialtrace.rules.logged.text_case import Phase, TextCase
from dialtrace.rules.logged.trouble import Course, Trouble
from dialtrace.text import printable

_LOOKUP_RESULTS = {
    Symptom.NO_SUCH_NAME: "says that there is no such name",
    Symptom.RESOLVER_FAILED: "fails",
    Symptom.RESOLVER_SILENT: "does not answer",
}
_UNREACHED = {
    Symptom.TIMEOUT: (
        "its connects get no answer",
        "A timeout does not say where the connect died, or that the address is the right one.",
    ),
    Symptom.NO_CONNECTION: (
        "it never gets a connection",
        "Go says the same when the connect works and the TLS handshake hangs.",
    ),
    Symptom.NO_ROUTE: (
        "there is no route to the host, which may be down",
        "A firewall's reject, a dead host and a stale address all give 'no route to host'.",
    ),
    Symptom.NO_NETWORK: (
        "its network is unreachable",
        "The client, or a router, has no route to that network.",
    ),
}


def plain_cause(text: TextCase, trouble: Trouble) -> Cause | None:
    """None where the symptom fits too many faults."""
    match trouble.dialled.phase:
        case Phase.LOOKUP:
            return _dns_failure(text, trouble)
        case Phase.PROXY:
            return _proxy_in_the_way(text, trouble)
        case Phase.KERNEL:
            return _full_table(text, trouble)
        case Phase.BACKEND:
            return None  # the log names its backends, and gives no address to blame
    vague = trouble.symptom is Symptom.NO_CONNECTION or (
        trouble.symptom is Symptom.TLS_TIMEOUT and not trouble.host
    )
    if trouble.symptom is Symptom.NO_ROUTE:  # a name may be stale, and a node's own firewall rejects so
        vague = trouble.callee is Callee.KUBELET or any(entry.server_name for entry in trouble.failures)
    if vague and not trouble.is_reported:
        return None
    return _unconnected(text, trouble) or _unserved(text, trouble)


def _unconnected(text: TextCase, trouble: Trouble) -> Cause | None:
    who, where, blamed = clients(trouble.failures), server(text, trouble), party(text, trouble.host)
    host = blamed[0].name or blamed[0].address if blamed else "the server"
    port = trouble.dialled.port or "PORT"
    if trouble.course is Course.RECURRING:
        return Cause(
            "intermittent-timeouts",
            f"Connects from {who} to {where} time out now and then, among ones that work",
            blamed,
            [
                "If the address is a load balancer's and the client is one of its backends, see: dialtrace "
                "explain lb-hairpin"
            ],
        )
    if trouble.symptom is Symptom.REFUSED:
        crashing = text.remarks.get(Topic.CRASHING, [])[:1]
        return Cause(
            "listener-down",
            f"{where} is not listening: it refuses {who}",
            blamed,
            [
                f"On {host}, see whether anything listens: ss -ltnp sport = :{port}",
                "If not, read why the server stopped: crictl ps -a, crictl logs, journalctl -u kubelet",
            ],
            [
                remarked(f"The kubelet is backing off from restarting {printable(r.value)}.", r)
                for r in crashing
            ],
        )
    if trouble.symptom in _UNREACHED:
        how, caveat = _UNREACHED[trouble.symptom]
        step = (
            f"Check that {host} is up, and that the firewalls and security groups on the way allow port "
            f"{port}."
        )
        return Cause(
            "port-filtered", f"{who} cannot reach {where}: {how}", blamed, [step], [inferred(caveat)]
        )
    if trouble.symptom is Symptom.BARRED:
        step = "On the client's node, look for the rule or policy that forbids it: nft list ruleset"
        return Cause("firewall-reject", f"The kernel does not let {who} dial {where}", blamed, [step])
    # Dialling IPv6 from a host that has no IPv6 address gives the same error.
    if trouble.symptom is Symptom.NO_PORT and ":" not in trouble.host:
        client = only(entry.client_ip or entry.client_node for entry in trouble.failures)
        step = f"See what holds the ports: ss -tan dport = :{port}"
        return Cause(
            "port-exhaustion", f"{who} has run out of source ports for {where}", party(text, client), [step]
        )
    return None


def _unserved(text: TextCase, trouble: Trouble) -> Cause | None:
    who, where, blamed = clients(trouble.failures), server(text, trouble), party(text, trouble.host)
    endpoint = (
        quoted(f"[{trouble.host}]" if ":" in trouble.host else trouble.host or "HOST")
        + f":{trouble.dialled.port or 6443}"
    )
    handshake = f"Try the handshake by itself: openssl s_client -connect {endpoint} </dev/null"
    error = printable(next(e.error for e in trouble.failures if e.symptom is trouble.symptom) or "")
    match trouble.symptom:
        case Symptom.BAD_CERTIFICATE:
            whose = (
                f"{where} rejects the certificate of {who}"
                if "remote error" in error or " alert " in error
                else f"{who} rejects the certificate of {where}"
            )
            step = (
                f"Read the certificate's names, dates and issuer: openssl s_client -connect {endpoint} "
                f"</dev/null | openssl x509 -noout -text"
            )
            return Cause("certificate-rejected", whose, blamed, [step], stated=True)
        case Symptom.TLS_TIMEOUT:
            caveat = inferred(
                "A hung server, a balancer with a dead backend and a path that drops large packets all "
                "look like this."
            )
            return Cause(
                "tls-handshake-failure",
                f"{where} accepts {who}, and then TLS gets no answer",
                blamed,
                [handshake],
                [caveat],
            )
        case Symptom.TLS_ERROR:
            return Cause(
                "tls-handshake-failure",
                f"{where} accepts {who}, and then TLS fails",
                blamed,
                [handshake],
                stated=True,
            )
        case Symptom.CLOSED if trouble.callee is Callee.API and trouble.host:
            return Cause(
                "tls-handshake-failure",
                f"{where} accepts {who} and then closes the connection",
                blamed,
                [handshake],
            )
        case Symptom.WENT_SILENT if trouble.host and trouble.callee is not Callee.ETCD:
            step = (
                "Look for what forgets connections on the way: a balancer's idle timeout, a NAT, a "
                "firewall's state table."
            )
            summary = (
                f"Open connections from {who} to {where} go silent, while no new connect is seen to fail"
            )
            return Cause("silent-connection-loss", summary, blamed, [step])
    return None


def _dns_failure(text: TextCase, trouble: Trouble) -> Cause:
    resolvers = list(dict.fromkeys(entry.server_ip for entry in trouble.failures if entry.server_ip))
    name = printable(trouble.host)
    asked = f"the resolver {wording.listing(resolvers)}" if resolvers else "its resolver"
    return Cause(
        "dns-failure",
        f"{clients(trouble.failures)} cannot look up {name}, and so never dials it: {asked} "
        f"{_LOOKUP_RESULTS[trouble.symptom]}",
        [blamed for host in resolvers or [trouble.host] for blamed in party(text, host)],
        [
            f"Ask it directly: dig {quoted(trouble.host)}"
            + "".join(f" @{quoted(one)}" for one in resolvers[:1])
        ],
        stated=True,
    )


def _proxy_in_the_way(text: TextCase, trouble: Trouble) -> Cause:
    told = text.remarks.get(Topic.PROXY, [])
    settings = text.case.cluster.proxy
    configured = [remark.value for remark in told] or [
        ((settings and settings.https_proxy) or "").partition("//")[2]
    ]
    proxy = only(entry.server_ip or entry.server_name for entry in trouble.failures) or only(
        host_of(value.rpartition(":")[0] if value[-1:].isdecimal() and ":" in value else value)
        for value in configured
    )
    how = "cannot be reached" if trouble.symptom is Symptom.PROXY_FAILED else "turns it away"
    target = printable(trouble.host) or "the API"
    return Cause(
        "proxy-in-the-way",
        f"{clients(trouble.failures)} sends its requests for {target} to "
        f"{f'the proxy {printable(proxy)}' if proxy else 'a proxy'}, which {how}",
        party(text, proxy),
        [
            f"Add {target.rpartition(':')[0] or 'its address'} to that client's NO_PROXY, with the Service "
            f"and pod subnets and .svc."
        ],
        [remarked(f"The proxy is set to {printable(remark.value)}.", remark) for remark in told[:1]],
        stated=trouble.symptom is Symptom.PROXY_FAILED,
    )


def _full_table(text: TextCase, trouble: Trouble) -> Cause:
    host, blamed = printable(trouble.host) or "A host", party(text, trouble.host)
    if trouble.symptom is Symptom.CONNTRACK_FULL:
        step = (
            "Compare its count with its limit: sysctl net.netfilter.nf_conntrack_count "
            "net.netfilter.nf_conntrack_max"
        )
        return Cause(
            "conntrack-full",
            f"{host} drops new connections because its conntrack table is full",
            blamed,
            [step],
            stated=True,
        )
    port = trouble.dialled.port
    step = f"Compare Recv-Q with Send-Q: ss -ltn sport = :{port}"
    return Cause(
        "listen-queue-full",
        f"{host} has more connects waiting on port {port} than its queue holds",
        blamed,
        [step],
    )
