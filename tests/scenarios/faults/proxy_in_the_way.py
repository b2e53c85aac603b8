from tests.lab.daemons import tinyproxy
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import API_NAME, KAS, KUBELET, SLL, SLL2, ZONE, Setting, addresses, expect
from tests.scenarios.truth import SYN, Truth, sent_by, to

REGISTRY = "registry.vendor.example"
CONNECT = 'tcp.payload[0:7] == "CONNECT"'


def status(code: int) -> str:
    return f'tcp.payload[0:4] == "HTTP" && tcp.payload[9:3] == "{code}"'


def company_proxy(stage, port, *lines):
    """A proxy that can resolve and reach the registry. Returns it, and what a client dials."""
    proxy, registry = stage.machine("proxy", 250), stage.machine("registry", 90)
    stage.listen(registry, 443)
    stage.resolver([proxy], ZONE, f"host-record={REGISTRY},{registry.address}")
    tinyproxy(proxy, port, *lines)
    return proxy, (proxy.address, port)


@scenario("proxy-in-the-way", Setting("10.66.1.0/24", 16, "ens3", 256), port=3128, by_name=False)
@scenario("proxy-in-the-way-name", Setting("fd66:1::/64", 20, "eno1", 160, SLL2), port=8080, by_name=True)
def no_proxy_lacks_the_api(stage, port, by_name):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    proxy, via = company_proxy(stage, port, *([] if by_name else ["ConnectPort 443"]))
    with stage.recording(worker):
        pulls = stage.poll(worker, REGISTRY, 443, 7, proxy=via)
        outcomes = stage.poll(worker, API_NAME if by_name else master.address, KAS, 3, proxy=via)
    expect(outcomes, closed=3)
    expect(pulls, ok=1)
    return Truth(
        fault="proxy-in-the-way",
        culprits=[proxy.address],
        innocent=addresses([master, worker]),
        story="The kubelet's NO_PROXY lacks the API, and the company's proxy "
        + ("cannot resolve its name." if by_name else "allows only port 443."),
        evidence="Every CONNECT to the API draws an error. Those to the registry get 200.",
        shows={CONNECT: 5, status(500 if by_name else 403): 3, status(200): 1},
        lacks=[f"{SYN} && {to(master.address, KAS)}"],
    )


@scenario("proxy-in-the-way-kubelets", Setting("192.168.66.0/24", 20, "enp1s0", 128, SLL))
def the_api_server_dials_kubelets_through_the_proxy(stage):
    (master,) = stage.masters(1)
    workers = stage.workers(2)
    proxy, via = company_proxy(stage, 8888, "ConnectPort 443")
    with stage.recording(proxy):
        stage.poll(workers[0], REGISTRY, 443, 9, proxy=via)
        outcomes = [stage.poll(master, worker.address, KUBELET, 6, proxy=via) for worker in workers]
    expect(outcomes[0], closed=2)
    return Truth(
        fault="proxy-in-the-way",
        culprits=[proxy.address],
        innocent=addresses([master, *workers]),
        story="The API server's NO_PROXY lacks the nodes, so logs and exec fail. The capture is on the "
        "proxy.",
        evidence="Every CONNECT to a kubelet draws 403.",
        shows={f"{status(403)} && {sent_by(proxy.address)}": 5},
    )


@scenario("proxy-in-the-way-healthy-outside", Setting("10.67.1.0/24", 18, "ens3", 256), direct=True)
@scenario("proxy-in-the-way-healthy-passes", Setting("fd67:1::/64", 18, "ens3", 200), direct=False)
def the_proxy_refuses_only_outside_names(stage, direct):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    proxy, via = company_proxy(stage, 3128)
    with stage.recording(worker):
        stage.poll(worker, REGISTRY, 443, 8, proxy=via)
        refused = stage.poll(worker, "api.telemetry.example", 443, 4, proxy=via)
        outcomes = stage.poll(worker, master.address, KAS, 5, proxy=None if direct else via)
    expect(outcomes, ok=3)
    expect(refused, closed=3)
    return Truth(
        innocent=addresses([master, worker, proxy]),
        story="The proxy fails a vendor's api.* name on 443. The kubelet reaches the API "
        + ("directly." if direct else "through it."),
        evidence="No CONNECT to anything in the cluster fails.",
        shows={status(500): 3, status(200): 1 if direct else 4},
    )
