"""DNS questions and what became of them."""

import shutil
import struct
import subprocess
from collections import Counter

import pytest
from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6

from tests.capture.captures import ETHERNET, SLL2, assert_has, lookups_in, pcap, pcap_of_frames, rows_of
from tests.capture.wire import (
    CLIENT,
    CLIENT6,
    ROUTER,
    ROUTER6,
    SERVER,
    SERVER6,
    Sent,
    Talk,
    icmp_about,
    later,
)
from tests.capture.wrappings import TUNNELS
from tests.lab.tools import REPOSITORY
from tests.rows import at

NAME = "api-int.cluster.example"
POD, NODE = "10.244.0.3", "198.51.100.5"


def question(name=NAME, kind="A", number=7):
    return DNS(id=number, rd=1, qd=[DNSQR(qname=name, qtype=kind)])


def answer(*addresses, name=NAME, kind="A", number=7, alias=None, **fields):
    records = [DNSRR(rrname=name, type="CNAME", rdata=alias)] if alias else []
    records += [DNSRR(rrname=alias or name, type=kind, rdata=each) for each in addresses]
    return DNS(id=number, qr=1, qd=[DNSQR(qname=name, qtype=kind)], an=records, **fields).compress()


def datagram(seconds, message, client=CLIENT, resolver=ROUTER, ports=(50000, 53), mark=1, **where):
    (source, sport), (destination, dport) = [(client, ports[0]), (resolver, ports[1])][
        :: -1 if message.qr else 1
    ]
    header = (
        IPv6(src=source, dst=destination, fl=mark)
        if ":" in source
        else IP(src=source, dst=destination, id=mark)
    )
    return Sent(seconds, header / UDP(sport=sport, dport=dport) / bytes(message), **where)


def lookups_of(sent, link=ETHERNET, **options):
    return lookups_in(pcap(sent, link, **options))[0]


def lookup_of(sent, link=ETHERNET, **options):
    (lookup,) = lookups_of(sent, link, **options)
    return lookup


def test_an_answered_lookup_fills_its_columns_and_no_others():
    sent = [
        datagram(0, question(NAME.upper())),
        datagram(0.004, answer("192.0.2.100", SERVER, alias="lb.example")),
    ]
    assert {name: value for name, value in lookup_of(sent).items() if value is not None} == {
        "client_ip": CLIENT,
        "client_port": 50000,
        "resolver_ip": ROUTER,
        "resolver_port": 53,
        "transport": "udp",
        "name": NAME,
        "type": "A",
        "start_time": at(0),
        "end_time": at(0.004),
        "result": "answered",
        "rcode": 0,
        "answers": f"{SERVER},192.0.2.100",
        "answer_count": 3,
        "latency_us": 4000,
        "retries": 0,
        "id": 1,
        "first_frame": 1,
        "last_frame": 2,
    }


@pytest.mark.parametrize(
    ("response", "result"),
    [
        (answer(), "no_data"),
        (answer(alias="nowhere.example"), "no_data"),
        (answer(tc=1), "truncated"),
        (answer(rcode=3), "nxdomain"),
        (answer(rcode=2), "servfail"),
        (DNS(id=7, qr=1, rcode=5, qd=[]), "refused"),
        (answer(rcode=1), "error"),
        (answer(SERVER, number=8), "unanswered"),
        (answer(SERVER, name="other.example"), "unanswered"),
        (answer(SERVER6, kind="AAAA"), "unanswered"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_the_result_is_that_of_the_answer_to_this_question(response, result):
    assert lookup_of([datagram(0, question()), datagram(0.01, response), *later(3)])["result"] == result


@pytest.mark.parametrize(
    ("times", "end_s", "result"),
    [((0,), 1, "pending"), ((0,), 3, "unanswered"), ((0, 5, 10), 40, "unanswered")],
)
def test_silence_is_judged_by_the_captures_clock(times, end_s, result):
    sent = [datagram(seconds, question(), mark=seconds + 1) for seconds in times]
    assert_has(lookup_of(sent + later(end_s)), result=result, retries=len(times) - 1, latency_us=None)


def through_a_node(seconds, message, client, service, pod, node, mark=1):
    hops = [(client, service, (50000, 53)), (client, pod, (50000, 5353)), (node, pod, (1234, 5353))]
    return [
        datagram(seconds + hop * 1e-5, message, *ends, mark=mark, interface=1 + hops.index(ends))
        for hop, ends in enumerate(hops[:: -1 if message.qr else 1])
    ]


@pytest.mark.parametrize("mark", [0, 9])
@pytest.mark.parametrize("hosts", [(CLIENT, ROUTER, POD, NODE), (CLIENT6, ROUTER6, "fd01::3", "fd02::5")])
def test_copies_before_and_after_nat_are_one_lookup(hosts, mark):
    sent = [each for seconds in (0, 5) for each in through_a_node(seconds, question(), *hosts, mark)]
    sent += through_a_node(5.1, answer(SERVER), *hosts)
    lookup = lookup_of(sent, SLL2)
    assert_has(
        lookup, client_ip=hosts[0], resolver_ip=hosts[1], backend_ip=hosts[2], retries=1, answers=SERVER
    )


def test_an_answer_that_never_gets_back_through_nat_is_none():
    hosts, sent = (CLIENT, ROUTER, POD, NODE), []
    for seconds in (0, 5):
        sent += through_a_node(seconds, question(), *hosts, seconds + 1)
        sent += through_a_node(seconds + 0.1, answer(SERVER), *hosts)[:1]
    assert_has(lookup_of(sent, SLL2), result="unanswered", retries=1)


def test_one_question_to_two_resolvers_at_once_is_two_lookups():
    sent = [
        datagram(0, question()),
        datagram(0, question(), resolver=NODE, mark=2),
        datagram(0.1, answer(SERVER)),
    ]
    results = {each["resolver_ip"]: each["result"] for each in lookups_of(sent + later(9))}
    assert results == {ROUTER: "answered", NODE: "unanswered"}


@pytest.mark.parametrize(("seen", "quoted_bytes"), [(True, None), (True, 28), (False, None)])
def test_an_icmp_error_ends_a_lookup_even_one_that_never_left(seen, quoted_bytes):
    query = datagram(0, question())
    sent = [query] * seen + [icmp_about(query, 0.001, 3, quoted_bytes=quoted_bytes)]
    assert_has(lookup_of(sent), name=NAME, result="error", icmp_error="port_unreachable", rcode=None)


def over_tcp(split=False):
    def framed(message):
        return struct.pack("!H", len(message)) + bytes(message)

    talk = Talk(server=ROUTER, ports=(40000, 53)).connect()
    queries = [framed(question()), framed(question(kind="AAAA", number=8))]
    for part in (queries[0][:2], queries[0][2:], queries[1]) if split else (b"".join(queries),):
        talk.up(0.01, "PA", part)
    talk.down(0.02, "PA", framed(answer(SERVER6, kind="AAAA", number=8)) + framed(answer(SERVER)))
    return talk.sent


@pytest.mark.parametrize("split", [False, True])
def test_lookups_over_tcp_may_share_segments_or_split_them(split):
    found = {(each["transport"], each["type"], each["answers"]) for each in lookups_of(over_tcp(split))}
    assert found == {("tcp", "A", SERVER), ("tcp", "AAAA", SERVER6)}


@pytest.mark.parametrize(
    ("snap", "name", "kind", "answers"),
    [(128, NAME, "A", SERVER), (96, NAME, "A", None), (68, "api-int.clust*", None, None)],
)
def test_a_short_snap_length_keeps_the_result_and_marks_a_cut_name(snap, name, kind, answers):
    lookup = lookup_of([datagram(0, question()), datagram(0.01, answer(SERVER))], snap=snap)
    assert_has(lookup, name=name, type=kind, answers=answers, result="answered", answer_count=1)


def test_a_lookup_inside_a_tunnel_is_read():
    sent = [datagram(0, question()), datagram(0.01, answer(rcode=3))]
    frames = [(each.seconds, bytes(TUNNELS["geneve"](each.packet))) for each in sent]
    (lookup,), _ = lookups_in(pcap_of_frames(frames, snap=192))
    assert_has(lookup, client_ip=CLIENT, name=NAME, result="nxdomain")


def test_odd_bytes_in_a_name_cannot_pass_for_another_name():
    query = datagram(0, question())
    query.packet[UDP].remove_payload()
    query.packet /= bytes(question("apiXintYZ.example")).replace(b"XintYZ", b".int\x1b*")
    assert lookup_of([query])["name"] == "api?int??.example"


def test_multicast_dns_is_no_lookup():
    assert (
        lookups_of([datagram(0, question("printer.local"), resolver="224.0.0.251", ports=(5353, 5353))]) == []
    )


@pytest.mark.parametrize(
    ("asker", "dialled_s", "name"),
    [(CLIENT, 1, NAME), (CLIENT, 900, None), (NODE, 1, None), ("127.0.0.1", 1, NAME)],
)
def test_a_connect_carries_the_name_that_its_own_client_lately_looked_up(asker, dialled_s, name):
    sent = [datagram(0, question(), asker), datagram(0.01, answer(SERVER), asker)]
    (row,) = rows_of(sent + Talk().connect(dialled_s).sent)
    assert row["server_name"] == name


def test_a_flood_of_queries_is_bounded_and_counted():
    frame = pcap([datagram(0, question())])
    header, record = frame[:24], bytearray(frame[24:])
    records = []
    for number in range(40_000):
        struct.pack_into("!H", record, 16 + 42, number)
        records.append(bytes(record))
    lookups, info = lookups_in(header + b"".join(records))
    assert (len(lookups), info.lost) == (40_000, {"unanswered lookups evicted": 40_000 - 32_768})


@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
@pytest.mark.parametrize("case", ["dns-failure", "dns-wrong-address"])
def test_real_lookups_are_those_that_tshark_finds(case):
    path = REPOSITORY.parent / "shared/cases/depth" / case / "capture.pcap"
    if not path.exists():
        pytest.skip("../shared/cases is not here")
    fields = ["-e", "dns.qry.name", "-e", "dns.flags.rcode", "-e", "dns.a", "-e", "dns.time"]
    command = ["tshark", "-n", "-r", path, "-Y", "dns.flags.response == 1", "-T", "fields", *fields]
    lines = [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()]
    theirs = Counter((name, int(code), a or None, round(float(took) * 1e6)) for name, code, a, took in lines)
    ours = lookups_in(path.read_bytes())[0]
    assert len(ours) > 20
    assert (
        Counter((each["name"], each["rcode"], each["answers"], each["latency_us"]) for each in ours) == theirs
    )
