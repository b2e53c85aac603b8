from tests.lab.daemons import endpoint, haproxy
from tests.scenarios.balancers import api_balancer
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import API_NAME, KAS, SLL2, Setting, addresses
from tests.scenarios.truth import REFUSAL, SYN_ACK, Truth, after, sent_by

QUICK_CHECK = "check inter 1s fall 1 rise 1"


@scenario("balancer-no-backend", Setting("10.73.1.0/24", 14, "ens3", 128), on="worker-0")
@scenario("balancer-no-backend-balancer", Setting("fd73:1::/64", 18, "eno1", 160, SLL2), on="balancer")
def every_backend_was_left_in_maintenance(stage, on):
    masters = stage.masters(2)
    (worker,) = stage.workers(1)
    balancer, vip = api_balancer(stage, masters, "disabled")
    with stage.recording(worker if on == "worker-0" else balancer):
        stage.poll(worker, masters[0].address, KAS, 6)
        outcomes = stage.poll(worker, vip, KAS, 2, sni=API_NAME)
    assert outcomes.total() >= 5 and not outcomes["ok"], outcomes
    return Truth(
        fault="balancer-no-backend",
        culprits=[vip],
        innocent=addresses([*masters, worker]),
        story=f"Both API servers were left disabled in haproxy. The capture is on {on}.",
        evidence="Every connect to the VIP completes, and is closed or reset at once with no payload.",
        shows={f"{SYN_ACK} && {sent_by(vip, KAS)}": 5},
        lacks=[f"{sent_by(vip, KAS)} && tcp.len > 0"],
    )


@scenario("balancer-no-backend-local", Setting("10.73.3.0/24", 18, "ens3", 256, SLL2))
def a_nodes_own_balancer_has_an_empty_list(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    haproxy(worker, "listen api", f"bind {endpoint('127.0.0.1', 7445)}")
    with stage.recording(worker):
        stage.poll(worker, master.address, KAS, 8)
        outcomes = stage.poll(worker, "127.0.0.1", 7445, 2.5)
    assert outcomes.total() >= 5 and not outcomes["ok"], outcomes
    return Truth(
        fault="balancer-no-backend",
        culprits=["127.0.0.1"],
        innocent=[master.address],
        story="The API balancer on worker-0's loopback lists no server.",
        evidence="It closes each connect at once, and dials nothing.",
        lacks=[f"{sent_by('127.0.0.1', 7445)} && tcp.len > 0"],
    )


@scenario("balancer-no-backend-backends-in-view", Setting("10.73.4.0/24", 18, "ens192", 128), down_s=None)
@scenario("balancer-no-backend-healthy-gap", Setting("fd74:1::/64", 24, "ens3", 128), down_s=7)
def the_only_api_server_stops(stage, down_s):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    balancer, vip = api_balancer(stage, [master], QUICK_CHECK)
    with stage.recording(worker if down_s else balancer):
        outcomes = stage.poll(worker, vip, KAS, 1.8, sni=API_NAME)
        stage.at(4)
        stage.stop_listening(master, KAS)
        if down_s:
            stage.at(4 + down_s)
            stage.listen(master, KAS)
    assert outcomes.total() - outcomes["ok"] >= 3, outcomes
    if down_s:
        return Truth(
            innocent=[vip, *addresses([master, worker, balancer])],
            story=f"The only API server restarts, and for {down_s} s haproxy closes what it accepts.",
            evidence="Every request after that works.",
            shows={f"{sent_by(vip, KAS)} && tcp.len > 0 && {after(14)}": 6},
        )
    return Truth(
        fault="listener-down",
        culprits=[master.address],
        innocent=[vip, *addresses([worker, balancer])],
        story="The only API server stops. The capture is on the balancer, which closes what it accepts.",
        evidence="The balancer's checks of master-0 are refused to the end.",
        shows={f"{REFUSAL} && {sent_by(master.address, KAS)}": 8},
    )


@scenario("balancer-no-backend-healthy-checks", Setting("10.74.2.0/24", 16, "ens3", 128))
def a_monitor_connects_and_closes(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    balancer, vip = api_balancer(stage, [master])
    stage.watch(worker, vip, KAS, 4)
    with stage.recording(worker):
        stage.every(1.5, lambda: worker.dial(vip, KAS).close())
    return Truth(
        innocent=[vip, *addresses([master, worker, balancer])],
        story="A monitor connects to the VIP and closes. No other connect is made.",
        evidence="No payload passes, but it is the client that closes.",
        shows={f"{SYN_ACK} && {sent_by(vip, KAS)}": 8},
    )
