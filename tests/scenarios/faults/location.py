"""One symptom with four causes, which only captures from both ends tell apart."""

from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import KAS, KUBELET, SLL, SLL2, Setting, expect
from tests.scenarios.truth import SYN, SYN_ACK, Truth, count_frames, sent_by, to

STORIES = {
    "client-node": "worker-0's own firewall drops its pod's SYNs to the API server before they reach "
    "the NIC.",
    "forward-path": "The router between them drops worker-0's SYNs to the API server.",
    "server-node": "master-0's firewall drops the SYNs that arrive for its API server.",
    "return-path": "The API server answers worker-0, and the router between them drops the answers.",
}
EVIDENCE = {
    "client-node": "The SYNs are on worker-0's veth and bridge, but not on its NIC, nor on master-0.",
    "forward-path": "The SYNs leave worker-0's NIC and are not in master-0's capture.",
    "server-node": "The SYNs are in both captures, and no SYN-ACK is in either.",
    "return-path": "master-0's capture has the SYNs and their SYN-ACKs; worker-0's has only the SYNs.",
}


@scenario("location-client-node", Setting("10.120.1.0/24", 30, "ens3", 96, SLL2), location="client-node")
@scenario("location-forward-path", Setting("10.121.1.0/24", 30, "eno1", 128), location="forward-path")
@scenario("location-server-node", Setting("fd12:2:0:1::/64", 30, "ens3", 128, SLL), location="server-node")
@scenario("location-return-path", Setting("10.123.1.0/24", 30, "eth0", 96, SLL2), location="return-path")
def connects_die(stage, location):
    router, far = stage.router("fd12:2:0:2::/64" if stage.ipv6 else "10.200.2.0/24")
    (master,) = stage.masters(1, network=far)
    (worker,) = stage.workers(1)
    client = worker
    if location in ("client-node", "return-path"):
        client = stage.pod(worker, "kube-system/coredns-8vq6d", "10.244.1.5/24")
    host, match, hook = {
        "client-node": (worker, "dport", "forward"),
        "forward-path": (router, "dport", "forward"),
        "server-node": (master, "dport", "input"),
        "return-path": (router, "sport", "forward"),
    }[location]
    host.filter(f"tcp {match} {KAS} drop", hook=hook)
    stage.listen(master, 22623)
    with stage.recording(worker, master):
        stage.poll(client, master.address, 22623, 5)
        stage.poll(master, worker.address, KUBELET, 5)
        stage.at(3)
        outcomes = stage.poll(client, master.address, KAS, 1, timeout_s=3.5)
    expect(outcomes, timeout=4)
    arrived = f"{SYN} && {to(master.address, KAS)}"
    answered = f"{SYN_ACK} && {sent_by(master.address, KAS)}"
    at_server = [count_frames(stage.captures[master].path, frames) > 0 for frames in (arrived, answered)]
    assert at_server == [location in ("server-node", "return-path"), location == "return-path"]
    return Truth(
        fault="port-filtered",
        culprits=[master.address],
        innocent=[router.address],
        story=STORIES[location],
        evidence=f"{EVIDENCE[location]} Other connections between the two nodes work throughout.",
        shows={arrived: 12},
        lacks=[answered],
        extra={"location": location, "client_node": worker.name, "server_node": master.name},
    )
