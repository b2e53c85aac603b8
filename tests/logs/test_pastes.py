"""Whole bug reports. Those in pastes/ are model-written and model-labelled, in real programs' formats."""

import html
import json
import textwrap
from pathlib import Path

import pytest

import dialtrace
from tests.lab.tools import REPOSITORY
from tests.logs.reading import diagnosis_of, faults, saved

OWN = Path(__file__).parent / "pastes"
SHARED = REPOSITORY.parent / "shared" / "pastes"
ANSWERS = {
    "cri-partial-ipv6": ("listener-down", ["fd00:a::11"]),
    "k0s-nested": ("port-filtered", ["198.51.100.4"]),
    "pager-cut": ("listener-down", ["192.0.2.10"]),
    "windows-kubectl": ("port-filtered", ["203.0.113.9"]),
    "windows-no-kubeconfig": ("client-misconfigured", ["::1"]),
    "only-the-summary": ("client-misconfigured", ["127.0.0.1"]),
    "windows-ipconfig": ("node-ip-is-overlay", ["10.132.4.77"]),
    "described-node": ("node-ip-is-overlay", ["10.244.7.0"]),
    "brief-addresses-vip": ("endpoint-is-vip", ["192.0.2.100"]),
    "one-device-proves-nothing": None,
    "nat-interface-advertised": ("advertised-address-wrong", ["10.0.2.15"]),
    "proxy-forbids": ("proxy-in-the-way", ["198.51.100.80"]),
    "proxy-warning-alone": None,
    "watches-reset": None,
    "curl-through-proxy": ("proxy-in-the-way", ["198.51.100.80"]),
    "proxy-for-a-registry": None,
    "resolver-silent": ("dns-failure", ["fd00:53::1"]),
    "outside-names": None,
    "nslookup-fails": ("dns-failure", ["192.0.2.1"]),
    "dig-disagrees": ("dns-wrong-address", ["192.0.2.77"]),
    "certificate-expired": ("certificate-rejected", ["192.0.2.10"]),
    "certificate-ipv6": ("certificate-rejected", ["2001:db8::7"]),
    "local-balancer-hides-the-server": ("port-filtered", ["192.0.2.10"]),
    "rke2-tunnel": ("listener-down", ["192.0.2.12"]),
    "rke2-tunnel-back": None,
    "status-recovered": None,
    "registered-at-last": None,
    "works-a-minute-later": None,
    "works-only-from-elsewhere": ("port-filtered", ["192.0.2.10"]),
    "rejected-though-up": ("firewall-reject", ["192.0.2.21"]),
    "large-packets-vanish": ("mtu-black-hole", ["192.0.2.10"]),
    "etcd-hangs": ("server-hung", ["127.0.0.1"]),
    "metrics-without-endpoints": ("service-no-endpoints", ["10.96.8.8"]),
    "metrics-unreachable": ("webhook-unreachable", ["10.244.3.9"]),
    "webhook-event": ("webhook-unreachable", ["10.96.9.9"]),
    "webhook-certificate": ("certificate-rejected", ["10.96.9.9"]),
    "empty-application-service": None,
    "kube-proxy-down": ("service-not-translated", ["192.0.2.21"]),
    "agent-cannot-connect": ("port-filtered", ["192.0.2.10"]),
    "agent-starting-up": None,
    "check-open-outage": ("port-filtered", ["192.0.2.12"]),
    "check-outage-over": None,
    "one-timeout-among-successes": None,
    "health-checks-in-a-server-log": None,
    "table-full": ("conntrack-full", ["n1"]),
    "no-source-port": ("port-exhaustion", ["n1"]),
    "etcd-ids-and-member-list": ("etcd-partition", ["fd00:a::13"]),
    "etcd-cut-healed": None,
    "described-service": ("service-no-endpoints", ["fd00:96::9"]),
    "ready-again": None,
    "windows-lacks-its-address": ("advertised-address-wrong", ["192.0.2.62"]),
    "trimmed-to-one-device": None,
    "debug-shell-vip": ("node-ip-is-vip", ["192.0.2.5"]),
    "pasted-objects": ("node-ip-is-overlay", ["10.132.9.8"]),
    "two-hosts-two-answers": ("dns-wrong-address", ["192.0.2.77"]),
    "verbose-curl-hangs": ("server-hung", ["127.0.0.1"]),
    "stage-unknown": None,
    "two-holders": ("duplicate-vip", ["192.0.2.100"]),
}


def mailed(text):
    lines = (
        part
        for line in text.splitlines()
        for part in textwrap.wrap(line, 72, break_long_words=False, break_on_hyphens=False) or [""]
    )
    return "".join(f"> {line}\n" for line in lines)


def on_a_terminal(text):
    return "".join(
        line[at : at + 100] + "\n" for line in text.splitlines() for at in range(0, len(line) or 1, 100)
    )


def in_html(text):
    return f"<pre>{html.escape(textwrap.indent(text, '    '))}</pre>"


FORMS = {
    "as written": str,
    "mailed": mailed,
    "on a terminal": on_a_terminal,
    "flattened": lambda text: " ".join(text.split()),
    "in HTML from Windows": lambda text: in_html(text).replace("\n", "\r\n").encode("utf-16"),
}
# Flattening loses the line that tells two hosts apart.
LOST = {("works-only-from-elsewhere", "flattened")}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ANSWERS)
@pytest.mark.sweep
def test_a_report_gets_its_answer_however_it_was_sent(tmp_path, name, form):
    if (name, form) in LOST:
        pytest.skip("this form does not keep what the answer rests on")
    diagnosis = diagnosis_of(saved(tmp_path, FORMS[form]((OWN / f"{name}.txt").read_text())))
    assert faults(diagnosis) == ([ANSWERS[name]] if ANSWERS[name] else [])
    assert diagnosis.verdict != "healthy"
    assert "kubectl dialtrace" in diagnosis.next_steps[-1] or "tcpdump" in diagnosis.next_steps[-1]


def test_every_report_has_an_answer():
    assert {path.stem for path in OWN.iterdir()} == set(ANSWERS)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "folder",
    sorted(path.parent for path in SHARED.glob("*/truth.json")),
    ids=lambda path: path.name,
)
def test_a_shared_report_gets_its_answer(tmp_path, folder, form):
    truth = json.loads((folder / "truth.json").read_text())
    found = faults(diagnosis_of(saved(tmp_path, FORMS[form]((folder / "paste.txt").read_text()))))
    right = [[(one, sorted(truth["culprits"]))] for one in (truth["fault"], *truth["also"])]
    assert found in (right if truth["fault"] else [[]])


def test_the_nuls_that_a_crash_leaves_in_a_log_change_nothing(tmp_path):
    first, rest = (OWN / "k0s-nested.txt").read_text().split("\n", 1)
    damaged = tmp_path / "syslog"
    damaged.write_text(first + "\n" + "\0" * 200 + rest)
    assert [finding.id for finding in dialtrace.diagnose(damaged).findings] == ["port-filtered"]
