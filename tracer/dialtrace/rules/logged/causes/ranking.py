"""A fault that takes more than a symptom to see comes before the plain one, and absorbs it."""

from collections.abc import Iterator

from dialtrace.rules.logged.causes.addresses import (
    dns_wrong_address,
    duplicate_vips,
    missing_addresses,
    no_kubeconfig,
    shared_node_address,
    wrong_endpoint,
)
from dialtrace.rules.logged.causes.cause import Cause, Others
from dialtrace.rules.logged.causes.plumbing import (
    Shown,
    etcd_partition,
    overlay_blocked,
    partial_meshes,
    service_no_endpoints,
    service_not_translated,
    webhook_unreachable,
)
from dialtrace.rules.logged.causes.servers import (
    balancer_no_backend,
    firewall_reject,
    mtu_black_hole,
    server_hung,
)
from dialtrace.rules.logged.text_case import Phase, TextCase
from dialtrace.rules.logged.trouble import Course, Trouble


def faults_without_errors(text: TextCase) -> Iterator[Shown]:
    yield from ((cause, ()) for cause in (*missing_addresses(text), *duplicate_vips(text)))
    yield from partial_meshes(text)


# The first that fits counts.
_CAUSES = (
    no_kubeconfig,
    shared_node_address,
    wrong_endpoint,
    service_no_endpoints,
    overlay_blocked,
    mtu_black_hole,
    webhook_unreachable,
    etcd_partition,
    dns_wrong_address,
    service_not_translated,
    balancer_no_backend,
    server_hung,
    firewall_reject,
)


def deeper_cause(text: TextCase, trouble: Trouble, others: Others) -> Cause | None:
    if trouble.dialled.phase is not Phase.CONNECT or trouble.course is Course.RECURRING:
        return None
    return next(filter(None, (cause(text, trouble, others) for cause in _CAUSES)), None)
