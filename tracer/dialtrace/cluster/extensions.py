"""What the API server calls out to: admission webhooks and aggregated APIs."""

from collections.abc import Iterator

from dialtrace.cluster import fields
from dialtrace.cluster.fields import Object, section, sections, text, texts
from dialtrace.cluster.ip import host_and_port
from dialtrace.cluster.item import Fact, Item
from dialtrace.cluster.model import ApiService, Webhook
from dialtrace.flows.ports import HTTPS

_DOING = {"CREATE": "creating", "UPDATE": "updating", "DELETE": "deleting", "CONNECT": "connecting to"}
_RESOURCES_NAMED = 4  # a policy engine lists dozens
_DEFAULT_TIMEOUT_S = 10


def read_webhooks(item: Item) -> Iterator[Fact]:
    for hook in sections(item.body, "webhooks"):
        client = section(hook, "clientConfig")
        service = section(client, "service")
        url = host_and_port(text(client, "url") or "", HTTPS)
        if url is None and text(service, "name") is None:
            continue
        yield Webhook(
            configuration=item.name,
            name=text(hook, "name") or item.name,
            namespace=None if url else text(service, "namespace") or "default",
            service=None if url else text(service, "name"),
            host=url[0] if url else None,
            port=url[1] if url else fields.port(text(service, "port")) or HTTPS,
            failure_policy="Ignore" if fields.folded(text(hook, "failurePolicy")) == "ignore" else "Fail",
            blocks=_requests(hook),
            kind=item.kind,
            timeout_s=fields.number(text(hook, "timeoutSeconds")) or _DEFAULT_TIMEOUT_S,
        )


def _requests(hook: Object) -> str:
    """Such as `creating or updating deployments; deleting pods`."""
    subjects: dict[str, list[str]] = {}
    for rule in sections(hook, "rules"):
        operations = texts(rule, "operations")
        verbs = ["changing"] if "*" in operations else [_DOING[o] for o in _DOING if o in operations]
        if verbs and (resources := texts(rule, "resources")):
            subjects.setdefault(_listed(verbs, "or"), []).extend(_resource(r, rule) for r in resources)
    phrase = "; ".join(f"{verbs} {_some(list(dict.fromkeys(names)))}" for verbs, names in subjects.items())
    narrowed = (
        section(hook, "namespaceSelector") or section(hook, "objectSelector") or hook.get("matchConditions")
    )
    return f"{phrase} (where its selectors match)" if phrase and narrowed else phrase


def _resource(name: str, rule: Object) -> str:
    if name not in ("*", "*/*"):
        return name
    groups = [group or "the core API" for group in texts(rule, "apiGroups")]
    return "anything" if not groups or "*" in groups else f"anything in {_listed(groups, 'or')}"


def _some(names: list[str]) -> str:
    if len(names) > _RESOURCES_NAMED:
        shown = _RESOURCES_NAMED - 1
        names = [*names[:shown], f"{len(names) - shown} other resources"]
    return _listed(names, "and")


def _listed(words: list[str], joiner: str) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} {joiner} {words[-1]}"


def read_api_service(item: Item) -> Iterator[Fact]:
    service = section(section(item.body, "spec"), "service")
    available = fields.condition(section(item.body, "status"), "Available")
    if name := text(service, "name"):
        yield ApiService(
            item.name,
            namespace=text(service, "namespace") or "default",
            service=name,
            port=fields.port(text(service, "port")) or HTTPS,
            available=fields.holds(available),
            reason=text(available, "reason"),
            message=text(available, "message"),
            since_us=fields.time_us(available, "lastTransitionTime"),
        )
