import json
import re
import zipfile
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from dialtrace.cli.main import dialtrace
from dialtrace.inputs.bundle import CONTEXT, MANIFEST, ROWS
from tests.bundle.leaks import all_text, leaked
from tests.scenarios.recordings import PCAPS, Recording

HAIRPIN = Recording(PCAPS / "lb-hairpin")
SAMPLE = Path(__file__).parent / "samples" / "v1.zip"


def run(*arguments):
    return CliRunner().invoke(dialtrace, list(map(str, arguments)), catch_exceptions=False)


def diagnosis(*arguments):
    return json.loads(run("diagnose", "-o", "json", *arguments).stdout)


def bundled(path, *arguments):
    result = run("bundle", "-w", path, *arguments)
    assert result.exit_code == 0 and "warning" not in result.stderr, result.stderr
    return path


def gist(document):
    return document["verdict"], [
        (one["id"], one["severity"], one["location"]) for one in document["findings"]
    ]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return bundled(tmp_path_factory.mktemp("bundle") / "ticket.zip", *HAIRPIN.inputs, *HAIRPIN.context)


def test_a_bundle_holds_the_reports_and_diagnoses_as_its_inputs_did(plain):
    with zipfile.ZipFile(plain) as archive:
        assert {"report.html", "report.md", "diagnosis.json", ROWS, CONTEXT} <= set(archive.namelist())
        written = json.loads(archive.read("diagnosis.json"))
    assert written == diagnosis(plain) == diagnosis(*HAIRPIN.inputs, *HAIRPIN.context)


def test_it_is_an_input_to_every_command(plain, tmp_path):
    assert "master-1" in run("replay", plain).stdout
    assert run("query", "-o", "csv", "select count(*) as n from flows", plain).stdout.split() == ["n", "27"]
    assert "lb-hairpin: still" in run("compare", plain, plain).stdout
    assert gist(diagnosis(bundled(tmp_path / "again.zip", plain, "--redact"))) == gist(diagnosis(plain))


def test_it_still_opens_once_unpacked_and_once_packed_again(plain, tmp_path):
    with (
        zipfile.ZipFile(plain) as archive,
        zipfile.ZipFile(tmp_path / "again", "w", zipfile.ZIP_DEFLATED) as again,
    ):
        archive.extractall(tmp_path / "ticket")
        for name in reversed(archive.namelist()):
            again.writestr(f"ticket/{name}", archive.read(name))
    assert diagnosis(tmp_path / "ticket") == diagnosis(tmp_path / "again") == diagnosis(plain)


def test_a_bundle_of_version_1_opens():
    assert gist(diagnosis(SAMPLE)) == ("fault", [("lb-hairpin", "fault", None)])


def test_the_context_alone_makes_a_bundle(tmp_path):
    context = Recording(PCAPS / "node-ip-is-vip").context
    assert gist(diagnosis(bundled(tmp_path / "b.zip", *context, "--redact"))) == gist(diagnosis(*context))


def test_applications_and_every_environment_are_left_out(tmp_path):
    container = {"name": "app", "env": [{"name": "PASSWORD", "value": "hunter2"}]}
    pod = {
        "kind": "Pod",
        "metadata": {"namespace": "shop", "name": "payroll"},
        "spec": {"containers": [container]},
    }
    (tmp_path / "pod.yaml").write_text(yaml.dump(pod | {"status": {"podIP": "10.128.9.9"}}))
    path = bundled(tmp_path / "b.zip", *HAIRPIN.inputs, *HAIRPIN.context, "--cluster", tmp_path / "pod.yaml")
    assert leaked(["hunter2", "payroll", "10.128.9.9", "master-1"], all_text(path)) == ["master-1"]


def originals_of(recording):
    """Taken from the inputs themselves, so that a column which redaction forgets is caught."""
    rows = run("replay", "-o", "json", *recording.inputs, *recording.context).stdout
    text = rows + "".join(Path(path).read_text() for path in recording.context[1::2])
    addresses = re.findall(r"\b(?:\d+\.){3}\d+\b|\b[0-9a-f]{2,4}(?::[0-9a-f]{0,4}){3,7}\b", text)
    names = re.findall(r"\b(?:master|worker)-\d+", text)
    for row in map(json.loads, rows.splitlines()):
        names += [row[column] for column in ("sni", "pod", "server_name", "community_id") if row[column]]
    universal = ("127.", "0.0.0.0", "00:00:00:00:00:00", "kubernetes.default")
    return {word for word in (*addresses, *names, str(recording.folder)) if not word.startswith(universal)}


@pytest.mark.parametrize(
    "name",
    [
        "duplicate-vip-ipv6",
        "konnectivity-partial-mesh",
        "location-return-path",
        "node-ip-is-overlay",
        "dns-failure",
    ],
)
def test_redaction_leaves_nothing_original_and_the_same_diagnosis(name, tmp_path):
    recording = Recording(PCAPS / name)
    arguments = [*recording.inputs, *recording.context]
    path, originals = bundled(tmp_path / "b.zip", *arguments, "--redact"), originals_of(recording)
    assert len(originals) > 5
    assert leaked(originals, all_text(path)) == []
    assert gist(diagnosis(path)) == gist(diagnosis(*arguments))


def test_a_logs_words_and_file_name_are_left_out(tmp_path):
    line = (
        "E0301 02:00:0{}.000000 1 reflector.go:1] acmecorp failed: "
        'Get "https://api-int.acme.example:6443/api": dial tcp 10.1.2.3:6443: connect: connection refused\n'
    )
    log = tmp_path / "topsecret.log"
    log.write_text("".join(map(line.format, range(9))))
    path = bundled(tmp_path / "b.zip", log, "--redact")
    assert leaked(["acmecorp", "acme", "topsecret", "10.1.2.3", "api-int"], all_text(path)) == ["api-int"]
    assert gist(diagnosis(path)) == gist(diagnosis(log))


def test_a_key_gives_the_same_pseudonyms_again_and_stays_out_of_the_bundle(tmp_path):
    arguments, key = [*HAIRPIN.inputs, *HAIRPIN.context, "--redact"], tmp_path / "key.json"
    paths = [
        bundled(tmp_path / f"{n}.zip", *arguments, *flags)
        for n, flags in enumerate([["--key", key]] * 2 + [[]])
    ]
    first, second, other = (diagnosis(path)["findings"][0]["culprits"] for path in paths)
    saved = json.loads(key.read_text())
    assert first == second != other
    assert {saved["originals"][one["address"]] for one in first} == set(HAIRPIN.truth["culprits"])
    assert saved["key"].lower() not in all_text(paths[0]) and key.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("members", "said"),
    [
        ({MANIFEST: '{"format_version": 2}'}, "Upgrade dialtrace"),
        ({MANIFEST: '{"format_version": 1}'}, "it has no context.json"),
        ({MANIFEST: '{"format_version": 1}', CONTEXT: '{"nodes": 3}'}, "damaged"),
        ({MANIFEST: '{"format_version": 1}', ROWS: bytes(10 << 20)}, "unpacks to 10,485,760 bytes"),
    ],
)
def test_a_bad_bundle_is_refused_with_a_reason(members, said, tmp_path):
    with zipfile.ZipFile(tmp_path / "b.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    result = run("diagnose", tmp_path / "b.zip")
    assert result.exit_code == 2 and said in result.stderr


def test_a_bundle_that_is_cut_off_is_refused_and_an_input_is_never_overwritten(plain, tmp_path):
    (tmp_path / "cut.zip").write_bytes(plain.read_bytes()[:9000])
    assert "cut off or damaged" in run("diagnose", tmp_path / "cut.zip").stderr
    assert "it is also an input" in run("bundle", plain, "-w", plain).stderr
