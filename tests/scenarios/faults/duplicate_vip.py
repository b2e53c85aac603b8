import json

from tests.lab import Host
from tests.lab.daemons import holds, keepalived
from tests.scenarios.balancers import (
    take_vip,
)
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import (
    API_NAME,
    KAS,
    SLL,
    SLL2,
    Setting,
    Stage,
    addresses,
    expect,
)
from tests.scenarios.truth import SYN_ACK, Truth, after, sent_by


def mac_of(host: Host, nic: str | None = None) -> str:
    return json.loads(host.run("ip", "-json", "link", "show", nic or host.nic).stdout)[0]["address"]


def answers(stage: Stage, vip: str, mac: str) -> str:
    return (
        f"{SYN_ACK} && {sent_by(vip, KAS)} && {'sll.src.eth' if stage.setting.cooked else 'eth.src'} == {mac}"
    )


@scenario("duplicate-vip", Setting("192.168.111.0/24", 50, "enp2s0", snap_bytes=128))
@scenario("duplicate-vip-ipv6", Setting("fd11:1:1::/64", 50, "ens3", 128, SLL2))
def split_brain(stage):
    first, second = masters = stage.masters(2)
    (worker,) = stage.workers(1)
    vip = stage.lan.ip(5)
    stage.manifests.infrastructure(vip, stage.lan.ip(4))
    for master in masters:
        master.filter("meta l4proto vrrp drop")
    take_vip(first, vip, priority=70, announce_s=10)
    stage.watch(worker, vip, KAS, 3, sni=API_NAME)
    stage.pause(1)  # With the 4 s that an election takes, their announcements fall half a period apart.
    take_vip(second, vip, priority=40, announce_s=10)
    stage.bustle(worker)
    with stage.recording(worker):
        stage.poll(worker, vip, KAS, 2.5, sni=API_NAME)
    assert all(holds(master, vip) for master in masters)
    return Truth(
        fault="duplicate-vip",
        culprits=[vip],
        innocent=addresses([worker, *masters]),
        story="The masters' firewalls drop VRRP, so keepalived on each believes that it alone holds "
        "the API VIP.",
        evidence="Two MAC addresses take turns announcing the VIP and answering for it, to the end. At "
        "each turn the kubelet's lasting connection is reset.",
        shows={f"{answers(stage, vip, mac_of(master))} && {after(25)}": 2 for master in masters},
    )


@scenario("duplicate-vip-healthy-failover", Setting("192.168.112.0/24", 45, "enp2s0", snap_bytes=128))
def one_failover(stage):
    first, second = masters = stage.masters(2)
    (worker,) = stage.workers(1)
    vip = stage.lan.ip(5)
    stage.manifests.infrastructure(vip, stage.lan.ip(4))
    holder = take_vip(first, vip, priority=70, announce_s=10)
    keepalived(second, vip, priority=40, announce_s=10)
    stage.watch(worker, vip, KAS, 3, sni=API_NAME)
    stage.bustle(worker)
    with stage.recording(worker):
        stage.poll(worker, vip, KAS, 3, sni=API_NAME)
        stage.at(18)
        holder.terminate()
    before, since = (answers(stage, vip, mac_of(master)) for master in masters)
    return Truth(
        innocent=[vip, *addresses([worker, *masters])],
        story="keepalived on master-0 is stopped at 18 s, and master-1 takes the API VIP.",
        evidence="One MAC address answers until then and another afterwards. The first never returns.",
        shows={before: 4, since: 6},
        lacks=[f"{before} && {after(20)}"],
    )


@scenario("duplicate-vip-healthy-nat", Setting("192.168.113.0/24", 25, "enp2s0", 96, SLL))
def replies_before_and_after_nat(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    vip = stage.lan.ip(5)
    stage.manifests.infrastructure(vip, stage.lan.ip(4))
    take_vip(master, vip, announce_s=10)
    pod = stage.pod(worker, "openshift-machine-api/controller-h6t2k", "10.131.0.12/23")
    with stage.recording(worker):
        outcomes = stage.poll(pod, vip, KAS, 2.5, sni=API_NAME)
        stage.poll(worker, vip, KAS, 6, sni=API_NAME)
    expect(outcomes, ok=7)
    return Truth(
        innocent=[vip, *addresses([worker, master, pod])],
        story="A pod and its node dial the API VIP, which one master holds.",
        evidence="Each reply to the pod shows the master's MAC on the NIC, and the bridge's after NAT.",
        shows={answers(stage, vip, mac): 7 for mac in (mac_of(master), mac_of(worker, "cni0"))},
    )


@scenario("duplicate-vip-healthy-routed", Setting("10.113.0.0/24", 35, "eno1", snap_bytes=128))
def routed_through_a_pair_of_routers(stage):
    router, far = stage.router("10.113.50.0/24")
    twin = stage.lab.router("twin", lan=stage.lan.interface(2), far=far.interface(2))
    (master,) = stage.masters(1, network=far)
    (worker,) = stage.workers(1)
    vip = far.ip(5)
    stage.manifests.infrastructure(vip, far.ip(4))
    master.add_vip(vip)
    master.sysctl("net.ipv4.fib_multipath_hash_policy", 1)
    master.ip(f"route replace default nexthop via {far.ip(1)} nexthop via {far.ip(2)}")
    stage.bustle(worker)
    with stage.recording(worker):
        outcomes = stage.poll(worker, vip, KAS, 1.5, sni=API_NAME)
    expect(outcomes, ok=18)
    return Truth(
        innocent=[vip, *addresses([worker, master, router, twin])],
        story="The API VIP is in another subnet, and replies come back through either of two routers.",
        evidence="Two MAC addresses take turns, but they are the routers': the VIP is off-link, and "
        "its TTL is 63.",
        shows={f"{answers(stage, vip, mac_of(each))} && ip.ttl == 63": 3 for each in (router, twin)},
    )
