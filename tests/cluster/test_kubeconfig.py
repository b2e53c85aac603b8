"""Against a mock server, for the answers that a real one gives only under load."""

import http.server
import json
import ssl
import threading
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import pytest

from dialtrace.cluster import apiserver, refresh
from dialtrace.cluster.kubeconfig import _proxy_from_environment
from dialtrace.cluster.options import ContextOptions
from tests.cluster.objects import load, node
from tests.lab.daemons import wait_until
from tests.lab.kube import kubeconfig
from tests.lab.tools import run


class Api(http.server.BaseHTTPRequestHandler):
    """One Node to a page. `troubles` are the statuses that the second page draws before it is served."""

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.headers, status, body = self.headers, 200, {"items": []}
        if self.headers["Authorization"] != "Bearer s3cret":
            status = 401
        elif url.path == "/api/v1/nodes":
            page = int(parse_qs(url.query).get("continue", [0])[0])
            status = server.troubles.pop(0) if page and server.troubles else 200
            more = {"continue": str(page + 1)} if page + 1 < len(server.nodes) else {}
            body = {"metadata": more, "items": [server.nodes[page]]}
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", "0")
        content = json.dumps(body).encode()
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def serving(tls=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        server.nodes, server.troubles = [node("a"), node("b")], []
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(apiserver, "FIRST_ANSWER_S", 60.0)
    with serving() as server:

        def config(user=None):
            settings = kubeconfig(f"http://127.0.0.1:{server.server_port}", "s3cret")
            settings["users"][0]["user"] = user or settings["users"][0]["user"]
            (tmp_path / "config").write_text(json.dumps(settings))
            return str(tmp_path / "config")

        server.config = config
        yield server


def names(cluster):
    return [found.name for found in cluster.nodes]


@pytest.mark.parametrize("troubles", [[429, 429], [410], [410, 429, 410]])
def test_throttling_and_an_expired_page_cost_no_object(server, troubles):
    server.troubles = list(troubles)
    cluster = load(kubeconfig=server.config())
    assert (names(cluster), cluster.incomplete) == (["a", "b"], ())


@pytest.mark.parametrize("troubles", [[500], [403], [404], [429] * 10, [410] * 4])
def test_a_listing_that_stops_part_way_is_incomplete(server, troubles):
    server.troubles, warnings = list(troubles), []
    cluster = load(kubeconfig=server.config(), warn=warnings.append)
    assert names(cluster) == ["a"]
    assert list(cluster.incomplete) == warnings
    assert f"cut short at Node objects: it answered {troubles[0]}" in warnings[0]


def plugin(tmp_path, script, **settings):
    path = tmp_path / "login"
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "./login", **settings}}


def test_a_plugin_beside_the_file_is_told_of_the_cluster(server, tmp_path):
    script = 'echo "$KUBERNETES_EXEC_INFO" > "$OUT"; echo \'{"status": {"token": "s3cret"}}\''
    told = tmp_path / "told"
    user = plugin(tmp_path, script, provideClusterInfo=True, env=[{"name": "OUT", "value": str(told)}])
    assert names(load(kubeconfig=server.config(user))) == ["a", "b"]
    request = json.loads(told.read_text())
    assert (request["apiVersion"], request["kind"]) == ("client.authentication.k8s.io/v1", "ExecCredential")
    assert request["spec"]["cluster"]["server"] == f"http://127.0.0.1:{server.server_port}"


@pytest.mark.parametrize(
    ("script", "settings", "reason"),
    [
        ("exit 3", {}, "exited with 3"),
        ("echo s3cret", {}, "printed no ExecCredential"),
        ("", {"command": "./gone", "installHint": "Run setup"}, "is not installed (Run setup)"),
    ],
)
def test_a_plugin_that_fails_is_a_warning_that_says_how(server, tmp_path, script, settings, reason):
    warnings = []
    load(kubeconfig=server.config(plugin(tmp_path, script, **settings)), warn=warnings.append)
    assert reason in warnings[0] and "s3cret" not in warnings[0]


def test_a_plugins_client_certificate_is_presented(tmp_path, monkeypatch):
    monkeypatch.setattr(apiserver, "FIRST_ANSWER_S", 60.0)
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock"
    run(*request.split(), "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    status = {
        "token": "s3cret",
        "clientCertificateData": certificate.read_text(),
        "clientKeyData": key.read_text(),
    }
    (tmp_path / "answer").write_text(json.dumps({"status": status}))
    with serving(tls) as server:
        config = kubeconfig(
            f"https://127.0.0.1:{server.server_port}", "", {"certificate-authority": certificate.name}
        )
        config["users"][0]["user"] = plugin(tmp_path, 'cat "$1"', args=[str(tmp_path / "answer")])
        (tmp_path / "config").write_text(json.dumps(config))
        assert names(load(kubeconfig=str(tmp_path / "config"))) == ["a", "b"]


def test_a_token_file_beside_the_file_and_impersonation(server, tmp_path):
    (tmp_path / "token").write_text("s3cret\n")
    user = {
        "tokenFile": "token",
        "as": "sre",
        "as-groups": ["a", "b"],
        "as-user-extra": {"x.io/why": ["pager"]},
    }
    assert names(load(kubeconfig=server.config(user))) == ["a", "b"]
    assert (server.headers["Impersonate-User"], server.headers.get_all("Impersonate-Group")) == (
        "sre",
        ["a", "b"],
    )
    assert server.headers["Impersonate-Extra-x.io%2Fwhy"] == "pager"


@pytest.mark.parametrize(
    ("host", "direct"),
    [
        *(("192.0.2.1", True), ("[2001:db8::1]", True), ("api.corp.example", True), ("localhost", True)),
        *(("198.51.100.1", False), ("api.example", False)),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(monkeypatch, host, direct):
    monkeypatch.setenv("https_proxy", "proxy.example:3128")
    monkeypatch.setenv("no_proxy", "192.0.2.0/24, 2001:db8::/32,*.corp.example")
    assert _proxy_from_environment(f"https://{host}:6443") == (
        None if direct else "http://proxy.example:3128"
    )


def test_a_refresh_follows_the_cluster_and_survives_its_outage(server, monkeypatch, tmp_path):
    (tmp_path / "ip-addr").write_text("2: eth0 inet 192.0.2.10/24")
    options, warnings = ContextOptions(kubeconfig=server.config(), addresses=str(tmp_path / "ip-addr")), []
    context = refresh.ContextRefresher(
        options, load(kubeconfig=options.kubeconfig), netns=None, warn=warnings.append
    )
    server.nodes, server.troubles = [node("c"), node("d")], [500, 500]
    context.refresh()
    context.refresh()
    assert names(context.current) == ["a", "b"]
    assert len(warnings) == 1 and "keeping the cluster context" in warnings[0]
    monkeypatch.setattr(refresh, "RETRY_S", 0.01)
    with context:
        wait_until(lambda: names(context.current) == ["c", "d"], "a refresh")
