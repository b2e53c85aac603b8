from collections import Counter

from tests.lab import Host
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import (
    ETCD,
    ETCD_PEER,
    KAS,
    SLL,
    SLL2,
    Setting,
    addresses,
    expect,
)
from tests.scenarios.truth import RESENT, SYN, Truth, sent_by, to


def drop_some_connects(server: Host, port: int, one_in: int) -> None:
    """Drop a connect with all its retries, as a bad member of a hashed link bundle does."""
    server.nft(f"""
        table inet flaky {{
            set doomed {{ type inet_service; flags dynamic; }}
            chain input {{
                type filter hook input priority 0;
                tcp dport {port} tcp sport @doomed drop
                tcp dport {port} tcp flags syn numgen inc mod {one_in} == 1 add @doomed {{ tcp sport }} drop
            }}
        }}""")


@scenario("intermittent-timeouts", Setting("10.0.144.0/24", 80, "ens5", 96, SLL), flaky=True)
@scenario(
    "intermittent-timeouts-healthy-one-lost-syn", Setting("10.0.97.0/24", 30, "ens5", 96, SLL2), flaky=False
)
def operator_polls_every_master(stage, flaky):
    home, *others = masters = stage.masters()
    pod = stage.pod(home, "openshift-console-operator/console-operator-5xk2m", "10.129.0.18/23")
    if flaky:
        for master, one_in in zip(others, (3, 4), strict=True):
            drop_some_connects(master, KAS, one_in)
    else:
        others[0].filter(f"tcp dport {KAS} tcp flags syn numgen inc mod 1000 == 2 drop")
    stage.watch(home, others[0].address, ETCD_PEER)
    stage.bustle(home)
    with stage.recording(home):
        local = stage.poll(pod, home.address, KAS, 9)
        remote = [stage.poll(pod, master.address, KAS, 4) for master in others]
    expect(local, ok=2)
    for outcomes in remote:
        expect(outcomes, ok=5, **({"timeout": 3} if flaky else {}))
    if not flaky:
        return Truth(
            innocent=addresses([*masters, pod]),
            story="An operator on master-0 polls each API server. One SYN to master-1 is lost.",
            evidence="That connect succeeds on its first retry. What else looks resent is one packet "
            "seen on the veth, the bridge and the NIC.",
            shows={f"{SYN} && {RESENT} && {sent_by(home.address)}": 1},
        )
    return Truth(
        fault="intermittent-timeouts",
        culprits=addresses(others),
        innocent=addresses([home, pod]),
        story="An operator on master-0 polls each API server. Some connects to the other two masters vanish.",
        evidence="Every third connect to master-1 and every fourth to master-2 is retried for 10 s "
        "with no answer, between connects that succeed at once.",
        shows={f"{SYN} && {RESENT} && {sent_by(home.address)} && {to(each.address)}": 9 for each in others},
    )


@scenario("intermittent-timeouts-no-peer", Setting("2001:db8:e7c:4::/64", 50, "team0", 128, pcapng=True))
def one_external_etcd(stage):
    (master,) = stage.masters(1)
    etcd = stage.machine("etcd-0", 0x2379)
    stage.listen(etcd, ETCD)
    drop_some_connects(etcd, ETCD, 4)
    stage.bustle(master)
    with stage.recording(master):
        outcomes = stage.poll(master, etcd.address, ETCD, 2, timeout_s=2.5)
    expect(outcomes, ok=9, timeout=4)
    return Truth(
        fault="intermittent-timeouts",
        culprits=[etcd.address],
        innocent=[master.address],
        story="The API server dials its one external etcd with a 2.5 s deadline. A quarter of the "
        "connects vanish.",
        evidence="Timeouts and successes alternate, and there is no other etcd to compare with.",
        shows={f"{SYN} && {RESENT} && {to(etcd.address, ETCD)}": 4},
    )


@scenario("intermittent-timeouts-server", Setting("192.168.24.0/24", 50, "bond0", 128, SLL2))
def seen_from_the_server(stage):
    (master,) = stage.masters(1)
    workers = stage.workers(2)
    drop_some_connects(master, KAS, 3)
    stage.bustle(master)
    with stage.recording(master):
        outcomes = [stage.poll(worker, master.address, KAS, 3, timeout_s=5) for worker in workers]
    expect(sum(outcomes, Counter()), ok=9, timeout=4)
    return Truth(
        fault="intermittent-timeouts",
        culprits=[master.address],
        innocent=addresses(workers),
        story="master-0 drops a third of the connects to its API server. The capture is on master-0.",
        evidence="Those SYNs and their retries arrive and are never answered, between connects that succeed.",
        shows={f"{SYN} && {RESENT} && {to(master.address, KAS)}": 8},
    )
