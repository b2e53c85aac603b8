"""What Python writes has the layout that the C headers give it."""

import subprocess

import pytest

from dialtrace.probes import events
from dialtrace.probes.drop_reasons import ReasonClass, class_of
from tests.lab.tools import REPOSITORY


def test_sizes_and_numbers_match_the_headers():
    settings = events.probe_settings(frozenset({6443}), None, {}, payload=True)
    expected = {
        "sizeof(struct event_head)": len(events.event(0)),
        "sizeof(struct reason_event)": len(events.reason_events({1: "X"})),
        "sizeof(struct surveyed_event) + sizeof(struct event_head)": len(
            events.survey_closing({1: (True, 0, 0)}, 0)
        ),
        "sizeof(struct port_event)": len(events.port_events([6443])),
        "sizeof(struct name_event)": len(events.name_events(["api"])),
        "sizeof(struct route_event)": len(events.route_event(1, bytes(16), 0)),
        "sizeof(struct exchange_event)": events.EXCHANGE_BYTES,
        "sizeof(struct probe_settings)": len(settings),
        "offsetof(struct probe_settings, ports)": settings.index(events.port_bits(frozenset({6443}))),
        "offsetof(struct packet_event, path.source)": len(events.event(0)),
        **{f"EVENT_{kind.name}": kind.value for kind in events.EventKind},
        **{f"REASON_{kind.name}": kind.value for kind in ReasonClass},
    }
    source = '#include "inputs.h"\n' + "".join(
        f'_Static_assert({k} == {v}, "{k}");\n' for k, v in expected.items()
    )
    compiler = ["cc", "-fsyntax-only", "-Ibpf", "-Itracer/dialtrace/probes/native", "-xc", "-"]
    done = subprocess.run(compiler, input=source, text=True, capture_output=True, cwd=REPOSITORY)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "name", ["TCP_OLD_DATA", "TCP_OLD_ACK", "TCP_RESET", "OTHERHOST", "SKB_CONSUMED", None]
)
def test_routine_discards_are_not_faults(name):
    assert class_of(name) is ReasonClass.BENIGN


@pytest.mark.parametrize("name", ["NETFILTER_DROP", "IP_RPFILTER", "TCP_LISTEN_OVERFLOW", "A_FUTURE_REASON"])
def test_other_drops_are(name):
    assert class_of(name) is ReasonClass.FAULT
