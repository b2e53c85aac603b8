import pytest
from hypothesis import given
from hypothesis import strategies as st

from dialtrace.cluster.model import Cluster, Node
from dialtrace.cluster.names import Names
from dialtrace.errors import DialtraceError
from dialtrace.flows.summary import with_results
from dialtrace_tui.trace.filter import parse
from tests.rows import flow, table

NAMES = Names(Cluster((Node("master-1.example.com", ("192.0.2.1",)), Node("master-10", ("192.0.2.10",)))))
ROWS = NAMES.apply(
    table(
        [
            flow(id=1, client_ip="10.0.0.9", server_ip="192.0.2.1", handshake="timeout", syn_retries=3),
            flow(id=2, client_ip="10.0.0.9", server_ip="192.0.2.10", server_port=2379, connect_us=250_000),
            flow(id=3, client_ip="fd00::1", server_ip="fd00::2", server_port=443, sni="Konnectivity.example"),
            flow(
                id=4, client_ip="10.1.0.9", server_ip="172.30.0.1", backend_ip="192.0.2.10", backend_port=8443
            )
            | {"handshake": "refused", "comm": "my app", "pid": 77, "one_way": True},
        ]
    )
)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("port:6443 handshake:timeout node:master-1", [1]),
        ("node:master-1", [1]),
        ("server:master-1", [1]),
        ("node:master-*", [1, 2, 4]),
        ("master-1", [1, 2, 4]),
        ("port:2379,443", [2, 3]),
        ("PORT=8443", [4]),
        ("port>3000", [1, 4]),
        ("-port:6443", [2, 3]),
        ("!sni:konn", [1, 2, 4]),
        ("handshake:failed", [1, 4]),
        ("outcome:ref", [4]),
        ("192.0.2.1", [1]),
        ("192.0.2.", [1, 2, 4]),
        ("192.0.2.10:2379", [2]),
        ("192.0.2.10:6443", []),
        ("master-10:8443", [4]),
        ("client:10.0.0.0/16", [1, 2]),
        ("fd00::1", [3]),
        ("fd00::", [3]),
        ("ip:FD00:0:0::2", [3]),
        ("[fd00::2]:443", [3]),
        ("konnectivity", [3]),
        ("role:etcd", [2]),
        ("latency>100ms", [2]),
        ("connect_us:<=300", [3, 4]),
        ("retries>0", [1]),
        ("comm:'my app'", [4]),
        ("77", [4]),
        ("one_way:true", [4]),
    ],
)
def test_a_filter_selects(text, ids):
    assert ROWS.filter(parse(text).mask(with_results(ROWS), NAMES))["id"].to_pylist() == ids


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("prot:6443", "Did you mean port:"),
        ("colour:red", "There is no field 'colour'"),
        ("port:https", "takes a number, not 'https'"),
        ("port:70000", "end at 65535"),
        ("handshake:slow", "refused, unreachable"),
        ("handshake:", "needs a value: refused"),
        ("latency>100", "as in latency>100ms"),
        ("sni:'open", "quote is not closed"),
        ("etcd or kubelet", "port:443,6443"),
    ],
)
def test_a_mistake_is_explained(text, advice):
    with pytest.raises(DialtraceError, match=advice):
        parse(text)


PIECES = st.sampled_from(
    [*":=<>-!*,[]/.\\'\" 09²é\0", "port", "ip", "latency", "pid", "sni", "::", "s", "9" * 11]
)


@given(st.lists(PIECES).map("".join))
def test_any_text_is_either_explained_or_applied(text):
    try:
        chosen = parse(text)
    except DialtraceError:
        return
    assert not chosen or len(chosen.mask(with_results(ROWS), NAMES).drop_null()) == ROWS.num_rows
