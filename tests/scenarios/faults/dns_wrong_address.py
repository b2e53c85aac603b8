import signal

from tests.lab.daemons import dnsmasq
from tests.scenarios.balancers import api_balancer
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import API_NAME, KAS, SLL2, ZONE, Setting, addresses, expect
from tests.scenarios.truth import SYN, SYN_ACK, Truth, sent_by, to


@scenario("dns-wrong-address", Setting("10.64.1.0/24", 18, "ens3", 256), outcome="timeout")
@scenario("dns-wrong-address-refused", Setting("fd64:1::/64", 20, "eno1", 256, SLL2), outcome="ECONNREFUSED")
def the_record_still_gives_the_old_vip(stage, outcome):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    _, vip = api_balancer(stage, [master])
    stage.manifests.infrastructure(vip, stage.lan.ip(101))
    old = stage.machine("printer", 77)
    if outcome == "timeout":
        old.filter(f"tcp dport {KAS} drop")
    resolver = stage.resolver([worker], ZONE, f"host-record={API_NAME},{old.address}")
    with stage.recording(worker):
        stage.poll(worker, master.address, KAS, 7)
        outcomes = stage.poll_name(worker, API_NAME, KAS, 1.5, timeout_s=2.5)
    expect(outcomes, **{outcome: 3})
    return Truth(
        fault="dns-wrong-address",
        culprits=[old.address],
        innocent=[vip, *addresses([master, worker, resolver])],
        story="The API VIP was renumbered. DNS still gives the old address, which another machine has now.",
        evidence=f"{API_NAME} gives an address that is no VIP, endpoint or node, and every connect to "
        "it fails.",
        needs_context=True,
        shows={f"{SYN} && {to(old.address, KAS)}": 3},
        lacks=[f"{SYN_ACK} && {sent_by(old.address)}"],
    )


@scenario("dns-wrong-address-healthy-unlisted", Setting("10.65.1.0/24", 16, "ens3", 256), moves=False)
@scenario("dns-wrong-address-healthy-moves", Setting("fd65:1::/64", 20, "ens3", 200), moves=True)
def an_address_that_no_object_lists_works(stage, moves):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    balancer, vip = api_balancer(stage, [master])
    records = stage.lab.directory / "records"
    records.write_text(f"{vip} {API_NAME}\n")
    resolver = stage.machine("resolver", 53)
    daemon = dnsmasq(resolver, ZONE, f"addn-hosts={records}")
    worker.use_resolvers(resolver.address)
    with stage.recording(worker):
        outcomes = stage.poll_name(worker, API_NAME, KAS, 3)
        if moves:
            stage.at(10)
            records.write_text(f"{master.address} {API_NAME}\n")
            daemon.send_signal(signal.SIGHUP)
    expect(outcomes, ok=4)
    return Truth(
        innocent=[vip, *addresses([master, worker, balancer, resolver])],
        story="The API's name gives an external balancer that no object lists"
        + (", and after 10 s an API server." if moves else "."),
        evidence="Every connect to what it gives works.",
        shows={f"{SYN_ACK} && {sent_by(each, KAS)}": 2 for each in [vip, *[master.address] * moves]},
    )
