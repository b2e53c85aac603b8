"""The report as Markdown and as HTML. Chromium says how the page is laid out."""

import html
import json
import re
import shutil
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from dialtrace import pipeline
from dialtrace.cluster.model import Cluster, Node
from dialtrace.report.document import as_document
from dialtrace.report.snapshot import Snapshot, snapshot_of
from dialtrace.rules.diagnosis import Diagnosis, Verdict
from tests.report.browser import chromium
from tests.tui.incident import IPV6, Incident

HOSTILE = '<img src=x onerror="alert(1)">|*\x1b[2J\u202e'


def page(form, incident=None):
    incident = incident or Incident()
    snapshot = snapshot_of(
        pipeline.prepare((one for one in incident.ticks), incident.cluster), incident.cluster
    )
    return as_document(form, replace(snapshot, diagnosis=incident.diagnosis), incident.cluster)


def as_html(form, incident=None):
    text = page(form, incident)
    return text if form == "html" else MarkdownIt("commonmark").enable("table").render(text)


@pytest.mark.parametrize("form", ["html", "markdown"])
def test_a_report_has_all_that_a_network_engineer_asks_for(form):
    body = as_html(form).rpartition("</style>")[2]
    words = " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())
    for fact in (
        "1 fault in 108 connections.",
        "SYN again, 3 times",
        "✗ 2026-09-21 14:14:11.000 192.0.2.10:40053 192.0.2.23:10250 timeout",
        "✓ 2026-09-21 14:14:01.000 192.0.2.10:40044 192.0.2.23:10250 connected",
        "Healthy peers",
        "kubelet on worker-0 (192.0.2.20:10250) 12 0",
        "Who reaches whom",
        "Timeline",
        "endpoint-is-vip: needs --cluster with Endpoints",
        "dialtrace 0.",
    ):
        assert fact in words


@pytest.mark.parametrize("form", ["html", "markdown"])
def test_hostile_names_stay_text(form):
    incident = Incident()
    incident.rows = [row | {"comm": HOSTILE, "drop_reason": HOSTILE} for row in incident.rows]
    incident.cluster = replace(incident.cluster, nodes=(Node(HOSTILE, (incident.workers[3],)),))
    rendered = as_html(form, incident)
    assert "&lt;img src=x" in rendered
    assert not re.search("<img|<em>|\x1b|\u202e", rendered)


def test_the_page_needs_no_script_and_no_other_file():
    assert not re.search(r"<script|<link|\bsrc=|url\(|@import|https?://|href=\"[^#]", page("html"))


@pytest.mark.parametrize("form", ["html", "markdown"])
def test_a_verdict_with_no_traffic_is_a_report_too(form):
    report = as_document(form, Snapshot(diagnosis=Diagnosis(Verdict.HEALTHY, "Only objects.")), Cluster())
    assert "Only objects." in report and "Who reaches whom" not in report


MEASURE = """<script>onload = () => {
  const luminance = colour => colour.match(/\\d+/g).slice(0, 3).map(c => ((c / 255 + .055) / 1.055) ** 2.4)
    .reduce((sum, c, i) => sum + c * [.2126, .7152, .0722][i], .05);
  document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
    const root = frame.contentDocument.documentElement;
    const style = each => frame.contentWindow.getComputedStyle(each);
    const paper = luminance(style(root).backgroundColor), map = root.querySelector(".map svg");
    const inks = [...root.querySelectorAll("body *:not(svg *)")].map(each => luminance(style(each).color));
    return {
      overflow: root.scrollWidth - root.clientWidth, dark: paper < .2, map: map.getBoundingClientRect().width,
      contrast: Math.min(...inks.map(ink => Math.max(ink / paper, paper / ink))),
    };
  }));
}</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Debian's chromium")
def test_in_chromium_it_fits_a_phone_is_legible_in_the_dark_and_prints(tmp_path):
    report = page("html", Incident(IPV6))
    frames = (
        f'<iframe style="width: 360px; color-scheme: {scheme}" srcdoc="{html.escape(report)}"></iframe>'
        for scheme in ("light", "dark")
    )
    (tmp_path / "phones.html").write_text('<meta charset="utf-8">' + "".join(frames) + MEASURE, "utf-8")
    light, dark = json.loads(
        re.search(r"<body>(\[.*\])", chromium(tmp_path / "phones.html", "--dump-dom"))[1]
    )
    assert (light["dark"], dark["dark"]) == (False, True)
    for phone in (light, dark):
        assert phone["overflow"] == 0 and phone["map"] > 300 and phone["contrast"] >= 4.5, phone

    (tmp_path / "report.html").write_text(report, "utf-8")
    chromium(tmp_path / "report.html", f"--print-to-pdf={tmp_path / 'report.pdf'}")
    assert 1 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "report.pdf").read_bytes())) <= 4
