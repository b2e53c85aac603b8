"""What `kubectl get` and `describe node` print. Rows are known by their cells, not by their columns' places,
so they read the same when aligned, wrapped, flattened, or filtered by grep with no header."""

import re
from collections.abc import Iterator
from dataclasses import replace

from dialtrace.cluster.ip import canonical, canonical_subnet
from dialtrace.cluster.item import EndpointsListed, Fact
from dialtrace.cluster.model import ApiService, Endpoint, Node, Pod, Role, Service, Subnet, Vip
from dialtrace.logs.prompts import Command
from dialtrace.logs.statements import port_of

_NAME = r"[a-z0-9][a-z0-9.-]{0,252}+"
_AGE = r"(?:\d{1,4}[ydhms]){1,2}|<unknown>|<invalid>"
_IP = r"[0-9a-fA-F]{0,4}[.:][0-9a-fA-F.:]{1,44}"
_HEADER = re.compile(r"(?<!\S)(NAMESPACE )?NAME ([A-Z][A-Z()-]{2,20})")
_NODE = re.compile(
    rf"(?<!\S)(?:node/)?(?P<name>{_NAME}) (?P<state>Ready|NotReady|Unknown)(?P<cordoned>,SchedulingDisabled)?"
    rf" (?:(?P<roles>\S{{1,200}}) )?(?:{_AGE}) v\d\S{{1,60}}"
    rf"(?: (?P<internal>{_IP}|<none>)(?: (?P<external>{_IP}))?)?"
)
_ROW = rf"(?<!\S)(?:(?P<namespace>{_NAME}) )?(?P<kind>[a-z.8]{{2,40}}/)?(?P<name>{_NAME}) "
_POD = re.compile(
    rf"{_ROW}(?P<up>\d{{1,3}})/(?P<of>\d{{1,3}}) (?P<state>[A-Z][\w:/]{{1,40}}) \d{{1,6}}"
    rf"(?: \(\S{{1,12}} ago\))? "
    rf"(?:{_AGE})(?: (?P<ip>{_IP}|<none>) (?P<node>{_NAME}|<none>))?"
)
_SERVICE = re.compile(
    rf"{_ROW}(?P<type>ClusterIP|NodePort|LoadBalancer) (?P<ip>{_IP}|None) (?P<external>\S{{1,300}}) "
    rf"(?P<ports>\S{{1,600}})"
)
_ENDPOINTS = re.compile(
    rf"{_ROW}(?:(?P<listed>[\d\[][\w.:,\[\]]{{4,600}}|<none>)(?P<more> \+ \d{{1,6}} more\.\.\.)? )?"
    rf"(?:{_AGE})(?!\S)"
)
_SLICE = re.compile(
    rf"{_ROW}IPv[46] (?P<ports>[\d,]{{1,100}}|<unset>)(?: \+ \d{{1,6}} more\.\.\.)? "
    rf"(?P<listed>[\w.:,]{{3,600}}|<unset>|<none>)(?P<more> \+ \d{{1,6}} more\.\.\.)? (?:{_AGE})"
)
_API_SERVICE = re.compile(
    rf"(?<!\S)(?P<name>v\d{_NAME}) (?P<namespace>{_NAME})/(?P<service>{_NAME}) (?P<state>True|False)(?: \("
    rf"(?P<reason>\w{{1,60}})\))?"
)
_DESCRIBED = re.compile(rf"\bName: ({_NAME}) Roles: (\S{{1,200}})")
_DESCRIBED_OBJECT = re.compile(rf"\bName: ({_NAME}) Namespace: ({_NAME})")
_SERVICE_FIELDS = re.compile(
    rf" IP: (?P<ip>{_IP})| Port: \S{{1,64}} (?P<port>\d{{1,5}})/TCP| Subsets: Addresses: "
    rf"(?P<subset>\S{{1,2000}})"
    r"| Endpoints:(?: (?P<listed>[\d\[][\w.:,\[\]]{4,600}|<none>)(?P<more> \+ )?)?"
)
_YAML_NODE = re.compile(rf"kind: Node metadata: .{{0,3000}}?\bname: ({_NAME})")
_DESCRIBED_READY = re.compile(r" Ready (True|False|Unknown) ")
_INTERNAL_IP = re.compile(rf"InternalIP: ({_IP})|address\"?: \"?({_IP})\"?,? \"?type\"?: \"?InternalIP")
_EXTERNAL_IP = re.compile(rf"ExternalIP: ({_IP})")
_HOSTNAME = re.compile(rf"Hostname: ({_NAME})|address\"?: \"?({_NAME})\"?,? \"?type\"?: \"?Hostname")
_SUBNETS = re.compile(
    r"(k8s\.ovn\.org/hybrid-overlay-node-subnet|k8s\.ovn\.org/node-subnets|[Pp]odCIDRs?)\"?[:=] ?(?:- )?"
    r"['\"]?(?:\{\"default\": ?\[?\"?)?([0-9a-fA-F.:/,\"]{4,120})"
)
_VIPS = re.compile(
    rf"(apiServerInternalIPs?|apiVIPs?|ingressIPs?|ingressVIPs?|virtual_ipaddress|name: "
    rf"(?:vip_)?address value)"
    rf"\"?(?:: | ?\{{ )(?:- |\[ ?)?[\"']?({_IP})"
)
_PHASES = {"Completed": "Succeeded", "Error": "Failed", "Evicted": "Failed", "Pending": "Pending"}
_SERVICE_PROXIES = ("kube-proxy-",)
_POD_ROLES = {"kube-apiserver-": Role.KAS, "etcd-": Role.ETCD}

Row = tuple[int, Fact]  # with where it starts in the text


def read_tables(text: str, command: Command) -> Iterator[Row]:
    """`text` is a Section's. A list of endpoints that kubectl cut short is not an EndpointsListed."""
    headers = list(_HEADER.finditer(text))
    starts = [0, *(header.start() for header in headers), len(text)]
    for header, start, end in zip([None, *headers], starts, starts[1:], strict=False):
        across = bool(header[1]) if header else " -A" in command.text or "--all-namespaces" in command.text
        table = _Table(text, start, end, None if across else command.namespace or "default")
        yield from table.nodes()
        yield from table.pods()
        yield from table.services()
        yield from table.slices()
        yield from table.api_services()
        if header[2] == "ENDPOINTS" if header else {"ep", "endpoints"} & set(command.words[:2]):
            yield from table.endpoints()
    yield from _described_nodes(text, command)
    yield from _described_services(text)
    for found in _VIPS.finditer(text):
        if address := canonical(found[2]):
            role = Role.INGRESS_VIP if "ingress" in found[1] else Role.API_VIP if "api" in found[1] else None
            yield found.start(), Vip(address, role, f"The pasted {found[1].removeprefix('name: ')}")


def _addresses(cell: str | None) -> tuple[str, ...]:
    return tuple(address for part in (cell or "").split(",") if (address := canonical(part)))


def _is_control_plane(roles: str) -> bool:
    return not {"control-plane", "master", "controlplane"}.isdisjoint(roles.split(","))


class _Table:
    def __init__(self, text: str, start: int, end: int, namespace: str | None) -> None:
        self._span, self._namespace = (text, start, end), namespace

    def _rows(self, pattern: re.Pattern[str]) -> Iterator[tuple[re.Match[str], int, str, str]]:
        for row in pattern.finditer(*self._span):
            yield row, row.start("name"), self._namespace or row["namespace"] or "default", row["name"]

    def nodes(self) -> Iterator[Row]:
        for row in _NODE.finditer(*self._span):
            yield (
                row.start(),
                Node(
                    row["name"],
                    _addresses(row["internal"]),
                    _addresses(row["external"]),
                    control_plane=_is_control_plane(row["roles"] or ""),
                    ready=row["state"] == "Ready",
                    unschedulable=bool(row["cordoned"]),
                ),
            )

    def pods(self) -> Iterator[Row]:
        for row, start, namespace, name in self._rows(_POD):
            node = None if row["node"] == "<none>" else row["node"]
            roles = tuple(role for prefix, role in _POD_ROLES.items() if node and name == prefix + node)
            yield (
                start,
                Pod(
                    namespace,
                    name,
                    node,
                    _addresses(row["ip"]),
                    phase=_PHASES.get(row["state"], "Running"),
                    deleting=row["state"] == "Terminating",
                    roles=roles,
                    ready=row["up"] == row["of"],
                    control_plane=bool(roles),
                    service_proxy=name.startswith(_SERVICE_PROXIES),
                ),
            )

    def services(self) -> Iterator[Row]:
        for row, start, namespace, name in self._rows(_SERVICE):
            own = _addresses(row["ip"])
            ports = {
                port_of(port) for port in re.findall(r"(?<![\d:])(\d{1,5})(?::\d{1,5})?/TCP", row["ports"])
            }
            yield (
                start,
                Service(
                    namespace,
                    name,
                    own + _addresses(row["external"]),
                    tuple(sorted(filter(None, ports))),
                    row["type"],
                    own,
                ),
            )

    def endpoints(self) -> Iterator[Row]:
        for row, start, namespace, name in self._rows(_ENDPOINTS):
            yield from _backends(row, start, namespace, name, _pairs(row["listed"]))

    def slices(self) -> Iterator[Row]:
        for row, start, namespace, name in self._rows(_SLICE):
            pairs = [(host, port) for host in row["listed"].split(",") for port in row["ports"].split(",")]
            yield from _backends(row, start, namespace, re.sub(r"-\w{5}$", "", name), pairs)

    def api_services(self) -> Iterator[Row]:
        for row in _API_SERVICE.finditer(*self._span):
            available = row["state"] == "True"
            yield (
                row.start(),
                ApiService(
                    row["name"], row["namespace"], row["service"], available=available, reason=row["reason"]
                ),
            )


def _backends(
    row: re.Match[str], start: int, namespace: str, name: str, pairs: list[tuple[str, str]]
) -> Iterator[Row]:
    if not row["more"]:
        yield start, EndpointsListed(namespace, name)
    for host, port in pairs:
        if address := canonical(host):
            number = port_of(port) if port.isdecimal() else None
            origin = f"The pasted row for endpoints {namespace}/{name}"
            yield start, Endpoint(namespace, name, address, (number,) if number else (), origin=origin)


def _described_nodes(text: str, command: Command) -> Iterator[Row]:
    """`describe node`, and what grep leaves of it or of a Node's YAML. Such a scrap may have no name."""
    heads = list(_DESCRIBED.finditer(text))
    starts = [0, *(head.start() for head in heads), len(text)]
    for head, start, end in zip([None, *heads], starts, starts[1:], strict=False):
        part = text[start:end]
        internal = list(_INTERNAL_IP.finditer(part))
        subnets = [
            Subnet(cidr, found[1])
            for found in _SUBNETS.finditer(part)
            for each in found[2].split(",")
            if "/" in each and (cidr := canonical_subnet(each.strip('"')))
        ]
        hostnames = {found[1] or found[2] for found in _HOSTNAME.finditer(part)}
        if not (head or internal or subnets) or len(hostnames) > 1:
            continue
        node = Node(
            head[1]
            if head
            else _node_named(command) or next(iter(hostnames or _YAML_NODE.findall(part)[:1]), ""),
            _addresses(",".join(found[1] or found[2] for found in internal)),
            _addresses(",".join(_EXTERNAL_IP.findall(part))),
            tuple({subnet.cidr: subnet for subnet in subnets}.values()),
        )
        if head:
            ready = _DESCRIBED_READY.search(part)
            node = replace(
                node, control_plane=_is_control_plane(head[2]), ready=ready[1] == "True" if ready else None
            )
        yield start + (internal[0].start() if internal else 0), node


def _described_services(text: str) -> Iterator[Row]:
    """`describe service` and `describe endpoints`."""
    heads = list(_DESCRIBED_OBJECT.finditer(text))
    for head, end in zip(heads, [*(head.start() for head in heads[1:]), len(text)], strict=False):
        name, namespace = head.groups()
        found = list(_SERVICE_FIELDS.finditer(text, head.end(), end))
        if ports := tuple(number for field in found if (number := port_of(field["port"]))):
            own = _addresses(next((field["ip"] for field in found if field["ip"]), None))
            yield head.start(), Service(namespace, name, own, ports, cluster_ips=own)
        for field in found:
            if field["subset"]:
                yield from _backends(
                    field, field.start(), namespace, name, [(one, "") for one in field["subset"].split(",")]
                )
            elif ports and field[0].startswith(" Endpoints"):
                yield from _backends(field, field.start(), namespace, name, _pairs(field["listed"]))


def _pairs(cell: str | None) -> list[tuple[str, str]]:
    return [each.rpartition(":")[::2] for each in (cell or "").split(",")]


def _node_named(command: Command) -> str | None:
    _, kind, name, *_ = [*(part for word in command.words for part in word.split("/")), "", "", ""]
    return name if kind in ("no", "node", "nodes") else None
