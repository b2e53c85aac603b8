"""An API server advertises a VIP, so the `kubernetes` Service follows the VIP instead of that server."""

from collections.abc import Iterator

from dialtrace.cluster.ip import NODE_LOCAL_API
from dialtrace.cluster.model import Role
from dialtrace.rules import wording, wrong_address
from dialtrace.rules.case import Case
from dialtrace.rules.claims import Claim
from dialtrace.rules.diagnosis import Evidence
from dialtrace.text import printable

ID = "endpoint-is-vip"
OVERRIDES = wrong_address.CAUSES


def needs(case: Case) -> str | None:
    if not wrong_address.api_endpoints(case):
        return "--cluster with the default/kubernetes Endpoints"
    return wrong_address.needs_vips(case, (e.address for e in wrong_address.api_endpoints(case)))


def _is_hosted(case: Case, address: str) -> bool:
    """A hosted control plane is on none of its cluster's nodes, and publishes its balancer on purpose."""
    cluster = case.cluster
    return bool(cluster.nodes) and not (
        any(node.control_plane for node in cluster.nodes)
        or any(held.address == address for held in cluster.host_addresses)
        or any(pod.host_network and Role.KAS in pod.roles for pod in cluster.pods)
    )


def claims(case: Case) -> Iterator[Claim]:
    vips, endpoints, nodes = wrong_address.vips(case), wrong_address.api_endpoints(case), case.cluster.nodes
    if len(endpoints) == 1 and _is_hosted(case, endpoints[0].address):
        return
    # Where a Node has taken the same VIP, its API server follows the kubelet: one cause.
    exempt = {*NODE_LOCAL_API, *(address for node in nodes for address in node.internal_ips)}
    for endpoint in endpoints:
        if (vip := vips.get(endpoint.address)) and vip.address not in exempt:
            yield wrong_address.wrongly_advertised(
                case,
                ID,
                wording.party(case, vip.address),
                f"The kubernetes Service lists {wrong_address.title(vip)}, {vip.address}, as an API server; "
                "that endpoint moves with the VIP",
                [
                    Evidence(
                        f"{printable(endpoint.origin or 'Endpoints default/kubernetes')} has {vip.address}."
                    ),
                    wrong_address.why_a_vip(vip),
                ],
                [
                    "Find the master whose own address is missing from: kubectl get endpoints kubernetes",
                    "Set its kube-apiserver's --advertise-address to that address.",
                ],
                sure=vip.declared,
            )
