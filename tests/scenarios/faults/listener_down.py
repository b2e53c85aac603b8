from collections import Counter

from tests.scenarios.balancers import READYZ_CHECK, api_balancer, drainable_api
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import ETCD, KAS, SLL, Setting, addresses, expect
from tests.scenarios.truth import REFUSAL, SYN_ACK, Truth, after, sent_by


@scenario("listener-down", Setting("10.88.16.0/24", 45, "ens3"))
def etcd_dies(stage):
    master, _, dying = masters = stage.masters()
    for member in masters[1:]:
        stage.watch(master, member.address, ETCD, 3)
    stage.bustle(master)
    with stage.recording(master):
        stage.poll(master, masters[1].address, ETCD, 7)
        stage.poll(master, dying.address, KAS, 11)
        outcomes = stage.poll(master, dying.address, ETCD, 4)
        stage.at(11)
        stage.stop_listening(dying, ETCD)
    expect(outcomes, ok=1, ECONNREFUSED=5)
    return Truth(
        fault="listener-down",
        culprits=[dying.address],
        innocent=addresses(masters),
        story="etcd on master-2 exits after 11 s and does not come back.",
        evidence="Its connections close, and every later connect to its port 2379 is refused, to the end.",
        shows={f"{REFUSAL} && {sent_by(dying.address, ETCD)}": 20},
        lacks=[f"{SYN_ACK} && {sent_by(dying.address, ETCD)} && {after(13)}"],
    )


@scenario("listener-down-server", Setting("fd9e:21::/64", 20, "enp1s0", 256, SLL, pcapng=True))
def api_server_never_starts(stage):
    (master,) = stage.masters(1)
    workers = stage.workers(3)
    stage.stop_listening(master, KAS)
    stage.bustle(master)
    with stage.recording(master):
        stage.poll(master, master.address, ETCD, 8)
        outcomes = [stage.poll(worker, master.address, KAS, 3) for worker in workers]
    expect(sum(outcomes, Counter()), ECONNREFUSED=12)
    return Truth(
        fault="listener-down",
        culprits=[master.address],
        innocent=addresses(workers),
        story="The only API server is crash-looping and never listens. The capture is on its node.",
        evidence="Three kubelets are refused on 6443 from start to end, while etcd on the same node answers.",
        shows={f"{REFUSAL} && {sent_by(master.address, KAS)}": 12},
        lacks=[f"{SYN_ACK} && {sent_by(master.address, KAS)}"],
    )


@scenario("listener-down-healthy-outage-over", Setting("192.168.130.0/24", 45, "enp2s0", snap_bytes=128))
def outage_that_is_over(stage):
    (master,) = stage.masters(1)
    workers = stage.workers(2)
    for worker in workers:
        stage.watch(worker, master.address, KAS, 3)
    stage.bustle(master)
    with stage.recording(master):
        outcomes = stage.poll(workers[0], master.address, KAS, 4)
        stage.at(8)
        stage.stop_listening(master, KAS)
        stage.at(27)
        stage.listen(master, KAS)
    expect(outcomes, ok=4, ECONNREFUSED=3)
    return Truth(
        innocent=addresses([master, *workers]),
        story="The only API server restarts and is away for 19 s. Both kubelets then reconnect.",
        evidence="Connects are refused from 8 s to 27 s, and all succeed afterwards.",
        shows={REFUSAL: 20, f"{SYN_ACK} && {sent_by(master.address, KAS)} && {after(25)}": 4},
        lacks=[f"{REFUSAL} && {after(29)}"],
    )


@scenario("listener-down-healthy-rolling-restart", Setting("10.33.250.0/24", 84, "ens160"))
def rolling_restart(stage):
    masters = stage.masters()
    workers = stage.workers(2)
    draining = [drainable_api(stage, master) for master in masters]
    balancer, vip = api_balancer(stage, masters, READYZ_CHECK)
    for worker in workers:
        stage.watch(worker, vip, KAS, 10)
    with stage.recording(balancer):
        outcomes = stage.poll(workers[0], vip, KAS, 9)
        for turn, master in enumerate(masters):
            stage.at(2 + 26 * turn)
            draining[turn].set()
            stage.at(13 + 26 * turn)
            stage.stop_listening(master, KAS)
            stage.at(26 + 26 * turn)
            drainable_api(stage, master)
    expect(outcomes, ok=7)
    return Truth(
        innocent=[vip, *addresses([balancer, *masters, *workers])],
        story="Each API server in turn fails /readyz, leaves haproxy's pool, stops for 13 s and returns.",
        evidence="Only haproxy's health checks are refused. Every connect to the VIP is served.",
        shows={f"{REFUSAL} && {sent_by(master.address)}": 2 for master in masters},
        lacks=[f"{REFUSAL} && {sent_by(vip)}"],
    )
