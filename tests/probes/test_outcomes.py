"""Each way that connect() can go gives exactly one row, with either loader."""

import os
from pathlib import Path

import pytest

from dialtrace.flows.tick import Capability
from tests.probes import outcomes

pytestmark = pytest.mark.live

BTF = Path("/sys/kernel/btf/vmlinux")


@pytest.fixture(scope="module", params=["libbpf", "libbpf with sys_exit", "bcc"])
def traced(request):
    return outcomes.trace_all(loader=request.param.split()[0], system_calls="sys_exit" in request.param)


@pytest.mark.parametrize("case", outcomes.CASES, ids=str)
def test_a_connect_gives_one_row_that_says_how_it_went(traced, case):
    rows, info, got = traced
    assert got[case] == case.errno
    outcomes.check(case, rows, with_drops=Capability.DROPS in info.capabilities)


def test_there_are_no_other_rows_and_nothing_is_missing(traced):
    rows, info, _ = traced
    assert len(rows) == len({row["id"] for row in rows}) == len(outcomes.CASES)
    assert {row["pid"] for row in rows} == {os.getpid()}
    assert info.lost == {}
    assert info.capabilities >= {Capability.ERRNO, Capability.NAT, Capability.STALLS}
    # Each notice is owed to something that this kernel really lacks.
    symbols = Path("/proc/kallsyms").read_text()
    has_reasons = BTF.exists() and b"SKB_DROP_REASON_NO_SOCKET" in BTF.read_bytes()
    assert (Capability.DROPS in info.capabilities) == has_reasons
    assert len(info.warnings) == (not has_reasons) + ("__bpf_trace_inet_sk_error_report" not in symbols)
    assert set(info.addresses) == {"192.0.2.1", "2001:db8::1", "192.0.2.2", "2001:db8::2"}
