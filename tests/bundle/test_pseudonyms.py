import ipaddress
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dialtrace.bundle.pseudonyms import Pseudonyms
from dialtrace.cluster.ip import NODE_LOCAL_API

NAME = "name-[a-z2-7]{8}"


@given(st.binary(min_size=32, max_size=32), st.ip_addresses(), st.integers(1, 32), st.integers(0, 31))
def test_an_address_is_in_a_subnets_pseudonym_just_if_it_was_in_the_subnet(key, address, length, bit):
    subnet, of = ipaddress.ip_network((address, length), strict=False), Pseudonyms(key).of
    other = type(address)(int(address) ^ 1 << (address.max_prefixlen - 1 - bit))
    for ip in (address, other):
        kept = ip.is_loopback or ip.is_unspecified or str(ip) in NODE_LOCAL_API
        if (
            not kept
            and not getattr(ip, "ipv4_mapped", None)
            and not str(subnet).startswith(("127.", "0.", "::"))
        ):
            pseudonym = ipaddress.ip_address(of(str(ip)))
            assert pseudonym != ip
            assert (pseudonym in ipaddress.ip_network(of(str(subnet)))) == (ip in subnet)


@pytest.mark.parametrize(
    ("original", "shape"),
    [
        ("api-int.prod.acme.com", rf"api-int\.{NAME}\.{NAME}\.com"),
        ("kube-apiserver-master-0", "kube-apiserver-node-[a-z2-7]{8}"),
        ("kubernetes.default.svc", r"kubernetes\.default\.svc"),
        ("http://proxy.acme:3128", rf"http://{NAME}\.{NAME}:3128"),
        ("[fd00:1::5]:6443", r"\[fd[0-9a-f:]+\]:6443"),
        ("10.0.0.1,192.168.1.1", r"10\.[\d.]+,192\.168\.[\d.]+"),
        ("52:54:00:12:34:56", "02(:[0-9a-f]{2}){5}"),
        ("127.0.0.1", r"127\.0\.0\.1"),
    ],
)
def test_a_pseudonym_keeps_the_shape_and_the_well_known_labels(original, shape):
    assert re.fullmatch(shape, Pseudonyms(bytes(32), ["master-0.acme.com"]).of(original))
