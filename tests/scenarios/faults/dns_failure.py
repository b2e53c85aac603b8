from tests.lab.daemons import dnsmasq
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import API_NAME, KAS, KUBELET, SLL, SLL2, ZONE, Setting, addresses, expect
from tests.scenarios.truth import SYN, Truth, sent_by, to

REGISTRY = "registry.vendor.example"
ASKED = f'dns.flags.response == 0 && dns.qry.name == "{API_NAME}"'
NXDOMAIN, REFUSED = "dns.flags.rcode == 3", "dns.flags.rcode == 5"


@scenario("dns-failure", Setting("10.61.1.0/24", 16, "ens3", 256), how="nxdomain")
@scenario("dns-failure-silent", Setting("fd61:1::/64", 42, "eno1", 160, SLL2), how="silent")
@scenario("dns-failure-refused", Setting("172.16.61.0/24", 20, "bond0", 128, pcapng=True), how="refused")
def the_api_name_does_not_resolve(stage, how):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    zone = "" if how == "refused" else ZONE
    resolver = stage.resolver(
        [worker], zone, f"host-record={REGISTRY},{stage.lan.ip(90)}", search="lab.example"
    )
    if how == "silent":
        resolver.filter("udp dport 53 drop")
    stage.watch(worker, master.address, KAS, 4)
    with stage.recording(worker):
        stage.poll(master, worker.address, KUBELET, 8)
        stage.every(9, lambda: len(worker.resolve(REGISTRY)))
        outcomes = stage.poll_name(worker, API_NAME, KAS, 3)
    expect(outcomes, unresolved=2)
    story, sign = {
        "nxdomain": ("has lost the API's record", NXDOMAIN),
        "silent": ("is behind a firewall that drops its queries", ASKED),
        "refused": ("has no server to forward the cluster's zone to, and refuses", REFUSED),
    }[how]
    return Truth(
        fault="dns-failure",
        culprits=[resolver.address],
        innocent=addresses([master, worker]),
        story=f"worker-0's resolver {story}.",
        evidence=f"No lookup of {API_NAME} gives an address, and no new connect follows. An older "
        "connection to the API server works.",
        shows={ASKED: 3, sign: 3},
        lacks=[f"{SYN} && {to(master.address, KAS)}"],
    )


@scenario("dns-failure-forwarder", Setting("10.62.1.0/24", 20, "ens5", 200, SLL))
def a_local_forwarder_passes_the_failure_on(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    upstream = stage.resolver([], ZONE)
    dnsmasq(worker, f"server={upstream.address}", "cache-size=0")
    worker.use_resolvers("127.0.0.1")
    with stage.recording(worker):
        stage.poll(master, worker.address, KUBELET, 8)
        outcomes = stage.poll_name(worker, API_NAME, KAS, 3)
    expect(outcomes, unresolved=4)
    return Truth(
        fault="dns-failure",
        culprits=[upstream.address],
        innocent=["127.0.0.1", *addresses([master, worker])],
        story="worker-0 runs a forwarder on its loopback. The resolver behind that has lost the API's "
        "record.",
        evidence="Each NXDOMAIN from 127.0.0.1 follows one from the resolver that it asked.",
        shows={f"{NXDOMAIN} && {sent_by(each)}": 4 for each in ("127.0.0.1", upstream.address)},
    )


@scenario("dns-failure-router", Setting("2001:db8:62::/64", 30, snap_bytes=256, cooked=SLL2))
def the_resolver_dies_during_the_capture(stage):
    router, far = stage.router("2001:db8:62:1::/64")
    (master,) = stage.masters(1)
    workers = stage.workers(2)
    resolver = stage.resolver(workers, ZONE, f"host-record={API_NAME},{master.address}", network=far)
    with stage.recording(router):
        outcomes = [stage.poll_name(worker, API_NAME, KAS, 3) for worker in workers]
        stage.at(10)
        resolver.filter("udp dport 53 reject with icmpx port-unreachable")
    expect(outcomes[0], ok=2, unresolved=2)
    return Truth(
        fault="dns-failure",
        culprits=[resolver.address],
        innocent=addresses([master, router, *workers]),
        story="The resolver stops after 10 s. The capture is on the router between it and the nodes.",
        evidence="From then on both workers' lookups draw ICMP port-unreachable, or nothing.",
        shows={"icmpv6.type == 1": 4},
    )


@scenario("dns-failure-healthy-search", Setting("10.63.1.0/24", 20, "ens3", 256), trouble="search")
@scenario("dns-failure-healthy-lost-query", Setting("fd63:1::/64", 20, "ens3", 128), trouble="lost")
@scenario("dns-failure-healthy-outside", Setting("10.63.3.0/24", 20, "ens3", 200, SLL2), trouble="outside")
@scenario("dns-failure-healthy-second", Setting("10.63.4.0/24", 24, "ens3", 256), trouble="second")
def failed_lookups_beside_good_ones(stage, trouble):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    resolver = stage.resolver([worker], ZONE, "local=/local/", f"host-record={API_NAME},{master.address}")
    if trouble == "search":
        worker.use_resolvers(resolver.address, search="svc.cluster.local lab.example", options="ndots:5")
    elif trouble == "lost":
        resolver.filter("udp dport 53 numgen inc mod 1000 4 drop")
    elif trouble == "second":
        dead = stage.machine("old-resolver", 54)
        dead.filter("udp dport 53 drop")
        worker.use_resolvers(dead.address, resolver.address, options="timeout:1")
    with stage.recording(worker):
        outcomes = stage.poll_name(worker, API_NAME, KAS, 4)
        if trouble == "outside":
            stage.every(3, lambda: len(worker.resolve("api.telemetry.example")))
    expect(outcomes, ok=3)
    story, sign = {
        "search": ("With ndots:5, each lookup draws NXDOMAIN for two suffixes first.", NXDOMAIN),
        "lost": ("One query is lost, and sent again.", "dns"),
        "outside": ("An application keeps asking for a vendor's api.* name that does not exist.", NXDOMAIN),
        "second": ("The first resolver in resolv.conf is gone, and the second answers.", ASKED),
    }[trouble]
    return Truth(
        innocent=addresses([master, worker, resolver]),
        story=story,
        evidence=f"Every lookup of {API_NAME} ends in its address, and the connect that follows works.",
        shows={sign: 6},
    )
