import json

import pytest

from dialtrace.cluster.load import load_cluster
from dialtrace.cluster.model import HostAddress
from dialtrace.cluster.options import ContextOptions
from dialtrace.errors import DialtraceError
from tests.cluster.objects import cluster_of, load, node, unexpected

IP_ADDR = """\
1: lo: <LOOPBACK,UP,LOWER_UP> mtu 65536 qdisc noqueue state UNKNOWN group default qlen 1000
    link/loopback 00:00:00:00:00:00 brd 00:00:00:00:00:00
    inet 127.0.0.1/8 scope host lo
       valid_lft forever preferred_lft forever
    inet 203.0.113.1/32 scope global deprecated lo
2: ens3@if4: <BROADCAST,MULTICAST,UP,LOWER_UP> mtu 1500 qdisc noqueue state UP group default qlen 1000
    link/ether 52:54:00:4d:e1:56 brd ff:ff:ff:ff:ff:ff link-netnsid 0
    altname enp0s3
    inet 192.0.2.10/24 metric 100 brd 192.0.2.255 scope global dynamic noprefixroute ens3
       valid_lft 30403sec preferred_lft 30403sec
    inet 192.0.2.5/32 scope global vip
    inet 192.0.2.77/32 scope global ens3
    inet 192.0.2.78/24 scope global secondary deprecated ens3
    inet 198.51.100.7/32 scope global ens3
    inet 172.20.0.1/32 scope global deprecated ens3
    inet6 2001:db8::5/128 scope global nodad deprecated noprefixroute
    inet6 2001:db8::10/128 scope global deprecated dynamic noprefixroute
    inet6 fd00::1/128 scope global deprecated
"""


def saved(tmp_path, content):
    path = tmp_path / "ip-addr.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def test_only_a_lone_static_address_that_is_marked_or_beside_the_hosts_own_looks_like_a_vip(tmp_path):
    cluster = load(addresses=saved(tmp_path, IP_ADDR))
    assert [(vip.address, vip.declared) for vip in cluster.vips] == [
        ("192.0.2.5", False),
        ("192.0.2.77", False),
        ("2001:db8::5", False),
    ]
    flags = frozenset({"dynamic", "noprefixroute"})
    assert cluster.host_addresses[2] == HostAddress(
        "192.0.2.10", 24, "ens3", flags, None, "52:54:00:4d:e1:56"
    )


@pytest.mark.parametrize(
    "content",
    [
        f"Starting pod/master-0-debug ...\nsh-5.1# ip addr | grep inet .\n{IP_ADDR}sh-5.1# exit\n",
        IP_ADDR.replace("\n", "\r\n").encode("utf-16"),
        IP_ADDR.replace(" ", "\xa0"),
        IP_ADDR.replace("192.0.2.5", "\x1b[35m192.0.2.5\x1b[0m"),
        "".join(f"> {line.strip()}\n" for line in IP_ADDR.splitlines()),
    ],
    ids=["prompts", "powershell", "from a web page", "coloured", "quoted in a mail"],
)
def test_pasted_output_reads_as_the_clean_one(tmp_path, content):
    assert load(addresses=saved(tmp_path, content)) == load(addresses=saved(tmp_path, IP_ADDR))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "line 1: no interface address"),
        ("\napiVersion: v1\nkind: List\n", "line 2: no interface address"),
        ('{"kind": "List"}', "line 1: no interface address"),
        ('[{"addr_info": [{"local": 7}]}]', "line 1: this JSON is not a list of links"),
        ('[{"ifname": "lo",\n', "line 2: not valid JSON"),
        (IP_ADDR.replace("192.0.2.5/32", "192.0.2/32"), "line 11: expected an address"),
    ],
)
def test_the_wrong_file_is_an_error_that_names_the_file_and_line(tmp_path, content, complaint):
    with pytest.raises(DialtraceError, match=f"ip-addr.txt, {complaint}"):
        load(addresses=saved(tmp_path, content))


def test_every_appended_output_is_read(tmp_path):
    def output(address, length):
        entry = {"local": address, "prefixlen": length, "scope": "global"}
        return json.dumps([{"ifname": "eth0", "addr_info": [entry]}])

    content = f"$ ip -j -4 a\n{output('192.0.2.10', 24)}\n$ ip -j -6 a\n{output('2001:db8::5', 128)}"
    content += output("2001:db8::10", 64)
    cluster = load(addresses=saved(tmp_path, content))
    assert len(cluster.host_addresses) == 3
    assert [vip.address for vip in cluster.vips] == ["2001:db8::5"]


def test_brief_output_warns_unless_the_full_one_is_there_too(tmp_path):
    brief, warnings = "ens3@if4  UP  192.0.2.10/24 192.0.2.77/32 2001:db8::10/128\n", []
    cluster = load(addresses=saved(tmp_path, brief), warn=warnings.append)
    assert [vip.address for vip in cluster.vips] == ["192.0.2.77"]
    assert len(warnings) == 1 and "`ip -br addr`" in warnings[0]
    assert load(addresses=saved(tmp_path, brief + IP_ADDR)) == load(addresses=saved(tmp_path, IP_ADDR))


def test_this_node_is_the_one_with_the_hosts_own_address_not_the_one_that_claims_its_vip(tmp_path):
    nodes = node("master-1", "192.0.2.5"), node("master-0", "192.0.2.10")
    assert cluster_of(tmp_path, *nodes, addresses=saved(tmp_path, IP_ADDR)).node == "master-0"
    assert cluster_of(tmp_path, nodes[0], addresses=saved(tmp_path, IP_ADDR)).node == "master-1"
    assert cluster_of(tmp_path, *nodes, addresses=saved(tmp_path, IP_ADDR), node="lb").node == "lb"


@pytest.mark.live
def test_netlink_and_every_form_of_ip_addr_agree(lab, tmp_path):
    host = lab.host("master-0", "192.0.2.10/24", "2001:db8::10/128 valid_lft 900 preferred_lft 900")
    host.add_vip("192.0.2.5")
    host.add_vip("2001:db8::5")
    host.ip("address add 10.9.0.1 peer 10.9.0.2/32 dev eth0")

    def printed(*flags, **options):
        return load(addresses=saved(tmp_path, host.run("ip", *flags, "addr").stdout), **options)

    def without_macs(cluster):
        return {(a.address, a.prefix_length, a.interface, a.flags, a.label) for a in cluster.host_addresses}

    live = load_cluster(ContextOptions(), on_node=True, netns=host.netns, warn=unexpected)
    assert {vip.address for vip in live.vips} == {"192.0.2.5", "2001:db8::5"}
    for flags in ([], ["-json"], ["-json", "-pretty"], ["-details", "-stats"], ["-color=always"]):
        assert set(printed(*flags).host_addresses) == set(live.host_addresses), flags
    assert without_macs(printed("-oneline")) == without_macs(live)
    for flags in (["-brief"], ["-brief", "-json"]):
        warnings = []
        held = printed(*flags, warn=warnings.append).host_addresses
        assert {"192.0.2.10", "2001:db8::5"} <= {entry.address for entry in held}
        assert "hides the flags" in warnings[0], flags
