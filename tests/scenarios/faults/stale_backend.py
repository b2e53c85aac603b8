from collections import Counter

from tests.scenarios.balancers import READYZ_CHECK, api_balancer, drainable_api, round_robin
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import API_NAME, KAS, SLL, SLL2, Setting, addresses, expect
from tests.scenarios.truth import REFUSAL, SYN, SYN_ACK, Truth, sent_by, to


@scenario("stale-backend", Setting("10.70.2.0/24", 45, "ens3", 96, SLL2), fate="drops")
@scenario("stale-backend-refuses", Setting("fd70:2::/64", 30, "eno2", 128, SLL), fate="refuses")
@scenario("stale-backend-healthy-drained", Setting("10.71.9.0/24", 35, "ens3", 96, SLL), fate="drained")
def service_endpoint_retired(stage, fate):
    *remaining, retired = masters = stage.masters()
    (worker,) = stage.workers(1)
    pod_address = "fd01:0:0:3::2b/64" if stage.ipv6 else "10.131.0.43/23"
    pod = stage.pod(worker, "cert-manager/cert-manager-7d9fx", pod_address)
    service = worker.nat(round_robin(stage.service_ip, 443, addresses(masters)))
    if fate == "drops":
        retired.filter(f"tcp dport {KAS} drop")
    elif fate == "refuses":
        stage.stop_listening(retired, KAS)
    stage.bustle(worker)
    with stage.recording(worker):
        outcomes = stage.poll(pod, stage.service_ip, 443, 1.8, timeout_s=4, sni="kubernetes.default.svc")
        if fate == "drained":
            stage.at(14)
            service.replace(round_robin(stage.service_ip, 443, addresses(remaining)))
            stage.manifests.endpoints("default/kubernetes", addresses(remaining), KAS)
            stage.at(18)
            stage.stop_listening(retired, KAS)
    innocent = [stage.service_ip, *addresses([*masters, worker, pod])]
    if fate == "drained":
        expect(outcomes, ok=12)
        return Truth(
            innocent=innocent,
            story="master-2 leaves the kubernetes Service's endpoints, and its API server stops 4 s later.",
            evidence="Connects are sent to master-2 only while it answers. None fails.",
            shows={f"{SYN_ACK} && {sent_by(retired.address, KAS)}": 2},
            lacks=[REFUSAL],
        )
    expect(outcomes, ok=7, **{"timeout" if fate == "drops" else "ECONNREFUSED": 3})
    return Truth(
        fault="stale-backend",
        culprits=[retired.address],
        innocent=innocent,
        story=f"The kubernetes Service still sends every third connect to master-2, which {fate} them.",
        evidence="A pod's connect to the Service fails exactly when DNAT rewrites it to master-2.",
        shows={f"{SYN} && {to(retired.address, KAS)}": 3},
        lacks=[f"{SYN_ACK} && {sent_by(retired.address, KAS)}"],
    )


@scenario("stale-backend-haproxy", Setting("172.27.80.0/24", 36, "ens224", 128), fate="refuses")
@scenario("stale-backend-haproxy-drops", Setting("fd27:81::/64", 45, "ens4", 256, SLL2), fate="ignores")
def haproxy_without_health_checks(stage, fate):
    masters = stage.masters()
    workers = stage.workers(2)
    stage.stop_listening(masters[1], KAS)
    if fate == "ignores":
        masters[1].filter(f"tcp dport {KAS} drop")
    balancer, vip = api_balancer(stage, masters)
    stage.bustle(balancer)
    with stage.recording(balancer):
        outcomes = [stage.poll(worker, vip, KAS, 4, sni=API_NAME) for worker in workers]
    met = sum(outcomes, Counter())
    assert met["ok"] >= 8 and met.total() - met["ok"] >= 4, met
    return Truth(
        fault="stale-backend",
        culprits=[masters[1].address],
        innocent=[vip, *addresses([balancer, *masters, *workers])],
        story="haproxy has no health checks, so it still sends every third client to master-1's dead "
        "API server.",
        evidence=f"Each time master-1 {fate} haproxy, haproxy drops the client that it has just "
        "accepted, with its ClientHello unanswered. Clients sent to the other two are served.",
        shows={f"{SYN} && {to(masters[1].address, KAS)}": 4},
        lacks=[f"{SYN_ACK} && {sent_by(masters[1].address, KAS)}"],
    )


@scenario("stale-backend-healthy-haproxy", Setting("fd27:80::/64", 36, "ens224", snap_bytes=128))
def haproxy_drains_in_time(stage):
    masters = stage.masters()
    (worker,) = stage.workers(1)
    draining = drainable_api(stage, masters[1])
    balancer, vip = api_balancer(stage, masters, READYZ_CHECK)
    with stage.recording(balancer):
        outcomes = stage.poll(worker, vip, KAS, 3.5, sni=API_NAME)
        stage.at(9)
        draining.set()
        stage.at(20)
        stage.stop_listening(masters[1], KAS)
    expect(outcomes, ok=8)
    return Truth(
        innocent=[vip, *addresses([balancer, *masters, worker])],
        story="master-1 fails /readyz, leaves haproxy's pool and stops. The capture ends part-way "
        "through its restart.",
        evidence="For the last 16 s master-1 refuses haproxy's health checks, and nothing else. Every "
        "client of the VIP is served.",
        shows={f"{REFUSAL} && {sent_by(masters[1].address, KAS)}": 3},
        lacks=[f"{REFUSAL} && {sent_by(vip)}"],
    )
