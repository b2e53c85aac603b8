"""Which DNS names are the API's."""

from dialtrace.flows import ports
from dialtrace.rules.case import Case, once_per_case

IN_CLUSTER = "kubernetes.default"
CUT_MARK = "*"  # ends a name that the snap length cut
_TELLING_LETTERS = 12
# api.github.com is no cluster's. OpenShift's is api.<cluster>.<base domain>.
_PUBLIC_ENDINGS = frozenset({"com", "net", "org", "io", "ai", "co", "dev", "app", "cloud"})


def is_bare(name: str | None, base: str) -> bool:
    """Whether it is that name with no suffix, as far as the snap length lets one see."""
    start = (name or "").removesuffix(CUT_MARK)
    return name == base or (start != name and len(start) >= _TELLING_LETTERS and base.startswith(start))


def _is_suffixed(name: str, base: str) -> bool:
    return name.startswith(f"{base}.")


@once_per_case
def _guessed(case: Case) -> list[str]:
    """Those in the trace that look like the API's, without their forms with a search suffix."""
    asked = {s.name for s in case.lookups if s.name and s.name.startswith(("api.", "api-int."))}
    asked.update(name for s in case.rollups if (name := s.sni) and name.startswith("api-int."))
    bases: list[str] = []
    for name in sorted(asked, key=len):
        if not any(_is_suffixed(name, base) for base in bases[:100]):
            bases.append(name)
    # A name that led to the API's port is the API's, whatever its form.
    dialled = {s.server_name for server in case.by_port.get(ports.API, ()) for s in server.rollups}
    proven = sorted(name for name in dialled if name and "svc" not in name.split("."))
    domains = {name.partition(".")[2] for name in bases if name.startswith("api-int.")}
    domains.update(name.partition(".")[2] for name in proven)

    def is_likely(name: str) -> bool:
        labels = name.split(".")
        if "svc" in labels or len(labels) < 3:
            return False
        if labels[0] == "api-int":
            return True
        if domains:
            return name.partition(".")[2] in domains
        return len(labels) > 3 or labels[-1] not in _PUBLIC_ENDINGS

    return [*filter(is_likely, bases), *proven]


def is_declared(case: Case, name: str) -> bool:
    return name in case.cluster.api_names or name == in_cluster_name(case)


def in_cluster_name(case: Case) -> str:
    return f"{IN_CLUSTER}.svc.{case.cluster.dns_domain}"


@once_per_case
def api_name(case: Case, name: str | None) -> str | None:
    """The API's name that this is, perhaps with a search suffix; or None."""
    if not name:
        return None
    if name == IN_CLUSTER or _is_suffixed(name, IN_CLUSTER):
        return in_cluster_name(case)
    # A cluster that says where its API is, if only by address, leaves little to guess.
    has_said = any("kubeconfig" not in place.origin for place in case.cluster.api_locations)
    guessed = (
        base
        for base in _guessed(case)
        if not has_said or (base.startswith("api-int.") and not case.cluster.api_names)
    )
    bases = (*case.cluster.api_names, *guessed)
    return next((base for base in bases if is_bare(name, base) or _is_suffixed(name, base)), None)
