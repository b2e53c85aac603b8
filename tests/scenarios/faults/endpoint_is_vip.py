from tests.lab.daemons import haproxy
from tests.scenarios.balancers import round_robin, take_vip
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import KAS, SLL, SLL2, Setting, addresses, expect
from tests.scenarios.truth import SYN_ACK, Truth, sent_by


@scenario("endpoint-is-vip", Setting("fd65:a1a8:60ad::/64", 15, "ens4", 128, SLL2), listed_as="Endpoints")
@scenario("endpoint-is-vip-slice", Setting("10.46.44.0/24", 15, "eno1", 96, SLL), listed_as="EndpointSlice")
@scenario("endpoint-is-vip-healthy", Setting("10.46.45.0/24", 15, "eno1", 128, SLL2), listed_as=None)
def api_server_advertises_the_first_address(stage, listed_as):
    *others, holder = stage.masters()
    api_vip, ingress_vip = stage.lan.ip(2), stage.lan.ip(3)
    stage.manifests.infrastructure(api_vip, ingress_vip)
    vip = ingress_vip if listed_as == "EndpointSlice" else api_vip
    take_vip(holder, vip)
    advertised = [*addresses(others), vip if listed_as else holder.address]
    publish = stage.manifests.endpoint_slice if listed_as == "EndpointSlice" else stage.manifests.endpoints
    publish("default/kubernetes", advertised, KAS)
    pod_address = "fd01:0:0:2::9/64" if stage.ipv6 else "10.129.0.9/23"
    pod = stage.pod(holder, "openshift-apiserver/apiserver-9c4lv", pod_address)
    holder.nat(round_robin(stage.service_ip, 443, advertised))
    stage.bustle(holder)
    with stage.recording(holder):
        outcomes = stage.poll(pod, stage.service_ip, 443, 2.2)
    expect(outcomes, ok=3)
    innocent = [api_vip, ingress_vip, stage.service_ip, *addresses(others)]
    if not listed_as:
        return Truth(
            innocent=[*innocent, holder.address],
            story="master-2 holds the API VIP, and its API server advertises the node's own address.",
            evidence="The addresses in the default/kubernetes Endpoints are the three InternalIPs.",
            shows={f"{SYN_ACK} && {sent_by(stage.service_ip, 443)}": 3},
        )
    return Truth(
        fault="endpoint-is-vip",
        culprits=[vip],
        innocent=innocent,
        needs_context=True,
        story="master-2's API server advertises a keepalived VIP that was on its NIC when it started.",
        evidence=f"The default/kubernetes {listed_as} lists a VIP that Infrastructure declares. No "
        "connect fails.",
        shows={f"{SYN_ACK} && {sent_by(stage.service_ip, 443)}": 3},
    )


@scenario("endpoint-is-vip-healthy-hypershift", Setting("10.47.0.0/24", 15, "enp1s0", 128, SLL2))
def node_local_api_address(stage):
    node_local = "172.20.0.1"
    hosted_api = stage.machine("hosted-api", 210)
    stage.listen(hosted_api, KAS)
    worker, _ = workers = stage.workers(2)
    worker.ip(f"address add {node_local}/32 dev lo")
    haproxy(worker, "listen api", f"bind {node_local}:{KAS}", f"server hub {hosted_api.address}:{KAS}")
    stage.manifests.service("default/kubernetes", stage.service_ip, 443, KAS)
    stage.manifests.endpoints("default/kubernetes", [node_local], KAS)
    pod = stage.pod(worker, "openshift-dns/dns-default-w7c2n", "10.132.0.6/23")
    worker.nat(round_robin(stage.service_ip, 443, [node_local]))
    with stage.recording(worker):
        outcomes = stage.poll(pod, stage.service_ip, 443, 3)
    expect(outcomes, ok=3)
    return Truth(
        innocent=[node_local, stage.service_ip, *addresses([hosted_api, *workers, pod])],
        story="On a HyperShift guest the kubernetes Service points at an haproxy on each node's loopback.",
        evidence="172.20.0.1 is a /32 that is no Node's address, but every node has it, so it never moves.",
        shows={f"{SYN_ACK} && {sent_by(hosted_api.address, KAS)}": 3},
    )
