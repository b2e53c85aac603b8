import pytest
import yaml

from dialtrace.cli.main import dialtrace
from dialtrace.cluster import load
from dialtrace.cluster.options import ContextOptions
from dialtrace.plugin import pod
from dialtrace.rules import advice
from tests.cluster.objects import infrastructure, node, resource, unexpected
from tests.lab import Lab
from tests.lab.kube import API_PORT, ControlPlane
from tests.lab.tools import REPOSITORY

DEPLOY = REPOSITORY / "deploy"
ACCOUNT = "system:serviceaccount:dialtrace:dialtrace"
INFRASTRUCTURES = {
    "group": "config.openshift.io",
    "scope": "Cluster",
    "names": {"kind": "Infrastructure", "plural": "infrastructures"},
    "versions": [
        {
            "name": "v1",
            "served": True,
            "storage": True,
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        }
    ],
}


def documents(name):
    return list(yaml.safe_load_all((DEPLOY / name).read_text()))


def test_the_debug_pod_is_the_one_that_the_plugin_starts():
    (written,) = documents("debug-pod/pod.yaml")
    del written["metadata"]["namespace"]
    assert written == pod.manifest(
        "dialtrace-debug", "master-0", "localhost/dialtrace:dev", with_account=True
    )


@pytest.mark.parametrize("host_ip", ["192.0.2.10", "2001:db8::10"])
def test_the_recorders_arguments_parse_on_either_family(host_ip):
    (container,) = documents("recorder/daemonset.yaml")[0]["spec"]["template"]["spec"]["containers"]
    name, *words = (a.replace("$(HOST_IP)", host_ip).replace("$(NODE_NAME)", "n") for a in container["args"])
    flags = dialtrace.get_command(None, name).make_context(name, words).params
    assert flags["node"] == "n"
    assert flags["metrics"] == (host_ip, container["ports"][0]["containerPort"])


@pytest.mark.live
class TestAppliedToARealServer:
    @pytest.fixture(scope="class")
    @staticmethod
    def plane():
        with Lab() as lab:
            plane = ControlPlane(lab.host("master-0", "192.0.2.10/24"))
            for folder in (DEPLOY, DEPLOY / "debug-pod"):
                assert plane.kubectl("apply", "--validate=strict", "-k", folder).stderr == ""
            yield plane

    def test_the_daemonsets_pods_are_admitted(self, plane):
        template = plane.get("daemonset", "dialtrace", "-n", "dialtrace")["spec"]["template"]
        plane.create(resource("Pod", "recorder", "dialtrace", spec=template["spec"]))
        for admitted in plane.get("pods", "-n", "dialtrace")["items"]:
            assert admitted["spec"]["hostNetwork"] and admitted["spec"]["hostPID"]
            assert {"operator": "Exists"} in admitted["spec"]["tolerations"]
            assert set(admitted["spec"]["containers"][0]["resources"]["limits"]) == {"cpu", "memory"}

    @pytest.mark.parametrize(
        ("request_", "answer"),
        [
            ("list secrets -A", "no"),
            ("get secrets -n dialtrace", "no"),
            ("create pods -n dialtrace", "no"),
            ("get nodes --subresource=proxy", "no"),
            ("list pods -A", "yes"),
        ],
    )
    def test_the_account_can_only_list(self, plane, request_, answer):
        asked = plane.kubectl("auth", "can-i", *request_.split(), f"--as={ACCOUNT}", check=False)
        assert asked.stdout.strip() == answer

    def test_a_pod_reads_the_context_with_the_accounts_token(self, plane, tmp_path, monkeypatch):
        definition = "infrastructures.config.openshift.io"
        api = "apiextensions.k8s.io/v1"
        plane.create(resource("CustomResourceDefinition", definition, api=api, spec=INFRASTRUCTURES))
        plane.kubectl("wait", "--for=condition=Established", f"crd/{definition}")
        plane.create(node("master-0", "192.0.2.10"), infrastructure(apiServerInternalIPs=["192.0.2.5"]))
        # What the kubelet gives a pod.
        (tmp_path / "token").write_text(
            plane.kubectl("create", "token", "dialtrace", "-n", "dialtrace").stdout
        )
        (tmp_path / "namespace").write_text("dialtrace")
        (tmp_path / "ca.crt").write_text(plane.authority.read_text())
        monkeypatch.setattr(load, "SERVICE_ACCOUNT", tmp_path)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", plane.host.address)
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(API_PORT))
        with plane.host.entered():
            cluster = load.load_cluster(ContextOptions(), on_node=True, warn=unexpected)
        assert {"Node", "Pod", "Service", "EndpointSlice", "APIService", "Infrastructure"} <= set(
            cluster.kinds
        )
        assert (cluster.node, [vip.address for vip in cluster.vips]) == ("master-0", ["192.0.2.5"])


def test_the_runbook_suggests_the_capture_that_the_findings_do():
    assert advice.tcpdump("node.pcap") in (REPOSITORY / "docs" / "runbook.md").read_text()
