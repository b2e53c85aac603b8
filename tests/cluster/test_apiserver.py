import json
import socket
import subprocess
import sys
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
import yaml

from dialtrace.cluster import apiserver
from dialtrace.cluster import load as loading
from dialtrace.cluster.options import ContextOptions
from dialtrace.errors import DialtraceError
from tests.cluster.objects import kubeadm_config, load, node, pod, unexpected
from tests.lab import Lab
from tests.lab.kube import ControlPlane, kubeconfig
from tests.lab.tools import REPOSITORY

ACCESS = REPOSITORY / "deploy" / "access"


def saved(tmp_path, config):
    path = tmp_path / "kubeconfig"
    path.write_text(config if isinstance(config, str) else json.dumps(config), encoding="utf-16")
    return str(path)


@pytest.mark.parametrize(("listening", "reason"), [(False, "refused"), (True, "no answer in")])
def test_a_dead_or_silent_server_is_a_warning_and_the_rest_is_kept(tmp_path, monkeypatch, listening, reason):
    monkeypatch.setattr(apiserver, "FIRST_ANSWER_S", 1.0 if listening else 60.0)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listening:
            server.listen()
        url, warnings = f"https://127.0.0.1:{server.getsockname()[1]}", []
        cluster = load(kubeconfig=saved(tmp_path, kubeconfig(url, "s3cret")), node="a", warn=warnings.append)
    assert cluster.node == "a"
    (warning,) = warnings
    assert url in warning and reason in warning and "s3cret" not in warning


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("kind: List\nitems: []\n", "line 1: it has no `clusters`"),
        ("users:\n- token: s3cret: x\n", "line 2: not valid YAML"),
        (
            kubeconfig("https://127.0.0.1:1", "s3cret") | {"current-context": "gone"},
            "line 1: its current-context",
        ),
        (kubeconfig("", "s3cret"), "line 1: its current-context"),
    ],
)
def test_a_file_that_is_no_kubeconfig_is_an_error(tmp_path, content, complaint):
    with pytest.raises(DialtraceError, match=f"kubeconfig, {complaint}") as error:
        load(kubeconfig=saved(tmp_path, content))
    assert "s3cret" not in str(error.value)


def test_the_shipped_roles_grant_what_is_read_and_nothing_else():
    granted = set()
    for role in yaml.safe_load_all((ACCESS / "rbac.yaml").read_text()):
        for rule in role.get("rules", ()):
            (group,), (verb,) = rule["apiGroups"], rule["verbs"]
            root = f"/apis/{group}/v1" if group else "/api/v1"
            if role["kind"] == "Role":
                root += f"/namespaces/{role['metadata']['namespace']}"
            names = rule.get("resourceNames", [])
            assert verb == ("get" if names else "list")
            granted |= {"/".join([root, resource, *names]) for resource in rule["resources"]}
    assert granted == {collection.path for collection in apiserver.COLLECTIONS}


def test_no_server_is_contacted_unless_asked_for(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        for name in ("token", "namespace"):
            (tmp_path / name).write_text("x")
        monkeypatch.setattr(loading, "SERVICE_ACCOUNT", tmp_path)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(port))
        monkeypatch.setenv("KUBECONFIG", saved(tmp_path, kubeconfig(f"https://127.0.0.1:{port}", "x")))
        loading.load_cluster(ContextOptions(node="a"), on_node=False, warn=unexpected)
        monkeypatch.delenv("KUBERNETES_SERVICE_HOST")
        loading.load_cluster(ContextOptions(), on_node=True, warn=unexpected)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.live
class TestTheRealServer:
    @pytest.fixture(scope="class")
    @staticmethod
    def plane():
        with Lab() as lab:
            plane = ControlPlane(lab.host("master-0", "192.0.2.10/24"))
            plane.create(
                node("master-0", "192.0.2.10"),
                *(pod(f"pod-{i}") for i in range(5)),
                kubeadm_config("api.example"),
            )
            yield plane

    def read(self, plane, path):
        warnings = []
        with plane.host.entered():
            return load(kubeconfig=str(path), warn=warnings.append), warnings

    def test_it_gives_what_kubectls_dump_gives_across_pages(self, plane, tmp_path, monkeypatch):
        monkeypatch.setattr(apiserver, "PAGE_OBJECTS", 2)
        cluster, warnings = self.read(plane, plane.kubeconfig)
        assert warnings == []
        for form in (["yaml"], ["yaml", "--show-managed-fields"], ["json"], ["kyaml"]):
            kinds = "nodes,pods,services,endpoints,endpointslices,validatingwebhookconfigurations"
            kinds += ",mutatingwebhookconfigurations,apiservices,servicecidrs"
            dump = plane.kubectl("get", kinds, "-A", "-o", *form)
            more = plane.kubectl("get", "configmap", "kubeadm-config", "-n", "kube-system", "-o", *form)
            (tmp_path / "dump").write_text(dump.stderr + dump.stdout + more.stdout)
            assert load(tmp_path / "dump") == replace(cluster, api_locations=cluster.api_locations[:1]), form
        assert (cluster.api_names, cluster.api_addresses) == (("api.example",), ("192.0.2.10",))
        assert [subnet.cidr for subnet in cluster.service_subnets] == ["172.30.0.0/16"]
        assert len(cluster.pods) == 5
        assert [(e.service, e.address) for e in cluster.endpoints] == [("kubernetes", "192.0.2.10")]

    def test_a_credential_plugin_and_a_tls_server_name_are_honoured(self, plane, tmp_path):
        config = json.loads(plane.kubeconfig.read_text())
        answer = json.dumps({"status": config["users"][0]["user"]})
        plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "echo", "args": [answer]}
        config["users"][0]["user"] = {"exec": plugin}
        plane.host.ip("address add 192.0.2.99/24 dev eth0")  # not in its certificate
        config["clusters"][0]["cluster"]["server"] = "https://192.0.2.99:6443"
        assert "CERTIFICATE_VERIFY_FAILED" in self.read(plane, saved(tmp_path, config))[1][0]
        config["clusters"][0]["cluster"]["tls-server-name"] = "kubernetes.default"
        assert self.read(plane, saved(tmp_path, config))[0].kinds["Node"] == 1

    def test_impersonating_the_shipped_account_reads_all_that_an_administrator_does(self, plane, tmp_path):
        for name in ("namespace", "rbac"):
            plane.kubectl("apply", "-f", ACCESS / f"{name}.yaml")
        config = json.loads(plane.kubeconfig.read_text())
        config["users"][0]["user"]["as"] = "system:serviceaccount:dialtrace:dialtrace"
        assert self.read(plane, saved(tmp_path, config)) == (self.read(plane, plane.kubeconfig)[0], [])
        config["users"][0]["user"]["as"] = "nobody"
        assert "forbids" in self.read(plane, saved(tmp_path, config))[1][0]

    def test_a_wrong_token_is_a_warning(self, plane):
        cluster, (warning,) = self.read(plane, plane.kubeconfig_with("wrong", "wrong"))
        assert "401 Unauthorized" in warning
        assert cluster.kinds == {}

    def test_a_user_who_may_list_only_nodes_gets_those_and_a_warning(self, plane):
        plane.kubectl("create", "clusterrole", "nodes", "--verb=list", "--resource=nodes")
        plane.kubectl(
            "create", "clusterrolebinding", "n", "--clusterrole=nodes", "--serviceaccount=default:default"
        )
        token = plane.kubectl("create", "token", "default").stdout.strip()
        cluster, (warning,) = self.read(plane, plane.kubeconfig_with(token, "nodes-only"))
        assert cluster.kinds == {"Node": 1}
        assert "forbids" in warning and "Pod" in warning

    def test_kubectl_logs_to_a_wrong_internal_ip_is_blamed_on_it_with_the_servers_own_dial(self, plane):
        # The node is at 192.0.2.23. It reports its overlay address, which the router drops.
        lab, master = plane.host.lab, plane.host
        lab.host("windows-0", "192.0.2.23/24").serve(10250, tls=True)
        lab.router("gateway", lan="192.0.2.1/24").ip("route add blackhole 10.132.0.0/14")
        master.route("10.132.0.0/14", via="192.0.2.1")
        overlay = {"k8s.ovn.org/hybrid-overlay-node-subnet": "10.132.0.0/24"}
        plane.create(node("windows-0", "10.132.0.153", annotations=overlay), pod("web", on="windows-0"))
        trace, context = lab.directory / "trace.parquet", ["--kubeconfig", plane.kubeconfig]
        command = [sys.executable, "-c", "from dialtrace.cli.main import main; main()"]

        live = ["live", "--netns", master.netns, "-o", "none", "-w", trace, *context]
        tracer = master.spawn(*command, *live, stderr=subprocess.PIPE, text=True)
        assert tracer.stderr.readline().startswith("tracing")
        logs = plane.kubectl("logs", "web", check=False)
        assert "10.132.0.153:10250: i/o timeout" in logs.stderr
        tracer.terminate()
        assert tracer.wait(60) == 0

        diagnosed = master.run(*command, "diagnose", trace, *context, "-o", "json", check=False)
        assert diagnosed.returncode == 1, diagnosed.stderr
        (finding,) = json.loads(diagnosed.stdout)["findings"]
        assert finding["id"] == "node-ip-is-overlay"
        assert [culprit["address"] for culprit in finding["culprits"]] == ["10.132.0.153"]
        told = json.dumps([finding["summary"], finding["evidence"]])
        assert "kube-apiserver" in told and "10.132.0.153:10250" in told
        dials = pq.read_table(trace, filters=[("server_ip", "=", "10.132.0.153")]).to_pylist()
        assert {(d["comm"], d["pid"], d["handshake"]) for d in dials} == {
            ("kube-apiserver", plane.process.pid, "timeout")
        }
