from tests.lab import Host
from tests.scenarios.balancers import round_robin
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import (
    API_NAME,
    ETCD_PEER,
    KAS,
    KUBELET,
    SLL,
    SLL2,
    Setting,
    Stage,
    addresses,
    expect,
)
from tests.scenarios.truth import SYN, SYN_ACK, Truth, sent_by, to


@scenario("lb-hairpin", Setting("10.0.0.0/24", 75, snap_bytes=128), vantage="backend", snat=False)
@scenario("lb-hairpin-pod", Setting("10.9.32.0/24", 60, "ens6", 96, SLL2), vantage="pod's node", snat=False)
@scenario(
    "lb-hairpin-balancer", Setting("172.18.5.0/24", 60, "ens4", 96, SLL), vantage="balancer", snat=False
)
@scenario("lb-hairpin-healthy-snat", Setting("10.0.8.0/24", 30, snap_bytes=128), vantage="backend", snat=True)
@scenario("lb-hairpin-healthy-balancer", Setting("172.18.6.0/24", 30, "ens4"), vantage="balancer", snat=True)
def backend_dials_its_own_balancer(stage, vantage, snat):
    masters = stage.masters(first=5)
    (worker,) = stage.workers(1)
    backend, vip = masters[1], stage.lan.ip(4)
    balancer = cloud_fabric(stage, [*masters, worker], vip)
    balancer.nat(round_robin(vip, KAS, addresses(masters)))
    if snat:
        balancer.nat(f"ip saddr {backend.address} ip daddr {backend.address} masquerade", hook="postrouting")
    if vantage == "backend":
        stage.manifests.infrastructure(vip, stage.lan.ip(3))
    client = backend
    if vantage == "pod's node":
        client = stage.pod(backend, "openshift-etcd-operator/etcd-operator-b6w4t", "10.130.0.9/23")
    stage.watch(worker, vip, KAS)
    stage.watch(backend, masters[0].address, ETCD_PEER)
    stage.bustle(backend)
    with stage.recording(balancer if vantage == "balancer" else backend):
        stage.poll(worker, backend.address, KUBELET, 14)
        outcomes = stage.poll(client, vip, KAS, 2, sni=API_NAME)
    innocent = [vip, *addresses([*masters, worker, balancer, client])]
    reflected = f"{SYN} && {sent_by(backend.address)} && {to(backend.address, KAS)}"
    if snat:
        expect(outcomes, ok=9)
        return Truth(
            innocent=innocent,
            story="master-1 dials the API VIP. When the balancer picks master-1 itself, it rewrites "
            "the source too.",
            evidence="Every third SYN comes back to master-1 with the balancer as its source, and is "
            "answered.",
            shows={f"{SYN_ACK} && {sent_by(backend.address, KAS)} && {to(balancer.address)}": 3},
            lacks=[reflected],
        )
    expect(outcomes, ok=5, timeout=3)
    return Truth(
        fault="lb-hairpin",
        culprits=[vip, backend.address],
        innocent=innocent,
        story="The API VIP's balancer does DNAT without SNAT, and sends master-1 every third of its "
        "own connects.",
        evidence="Those SYNs return to master-1 with their sequence number kept and source equal to "
        "destination, and time out after 10 s. Connects sent to the other masters succeed.",
        shows={reflected: 9},
    )


@scenario("lb-hairpin-only-backend", Setting("10.12.0.0/24", 30, "ens5", 256, SLL2))
def bootstrap_with_one_backend(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    vip = stage.lan.ip(4)
    balancer = cloud_fabric(stage, [master, worker], vip)
    balancer.nat(round_robin(vip, KAS, [master.address]))
    with stage.recording(master):
        stage.poll(worker, vip, KAS, 5, sni=API_NAME)
        outcomes = stage.poll(master, vip, KAS, 1, timeout_s=5)
    expect(outcomes, timeout=4)
    return Truth(
        fault="lb-hairpin",
        culprits=[vip, master.address],
        innocent=addresses([worker, balancer]),
        story="master-0 is the only backend of a balancer that does no SNAT, so it can never reach the VIP.",
        evidence="Every SYN of its own comes back with source equal to destination. worker-0 is served.",
        shows={f"{SYN} && {sent_by(master.address)} && {to(master.address, KAS)}": 12},
    )


def cloud_fabric(stage: Stage, machines: list[Host], vip: str) -> Host:
    """A gateway that carries even the subnet's own traffic, as a cloud's does, so it can undo its DNAT."""
    fabric = stage.lab.host("balancer", stage.lan.interface(1), nic=stage.setting.nic)
    fabric.forward()
    for interface in ("all", fabric.nic):
        fabric.sysctl(f"net.ipv4.conf.{interface}.send_redirects", 0)
    for machine in machines:
        for address in [vip, *addresses([other for other in machines if other is not machine])]:
            machine.route(address, via=fabric.address)
    return fabric
