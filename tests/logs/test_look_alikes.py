"""Text that reads like an outage and is none, each beside the outage that it resembles."""

import pytest

from tests.logs.reading import diagnosis_of, faults, klog, lease_failure, saved

API_DOWN = [("listener-down", ["192.0.2.10"])]


@pytest.fixture
def faults_in(tmp_path):
    return lambda text: faults(diagnosis_of(saved(tmp_path, text)))


@pytest.mark.parametrize(
    "success",
    [
        "Datastore connection verified",
        '"Connected to apiserver" subsys=k8s-client',
        "API v1.31.2+0a1b2c3 up",
        "GET result: OK",
        "caches are synced",
    ],
)
def test_a_program_that_says_it_got_through_has_recovered(faults_in, success):
    failures = "It was slow to start.\n" + "".join(map(lease_failure, range(5, 20, 3)))
    assert faults_in(failures + klog(21, success, "I")) == []
    assert faults_in(failures.replace("\n", "\n" + klog(1, success, "I"), 1)) == API_DOWN


def test_an_api_server_that_fills_its_caches_has_reached_etcd(faults_in):
    refusal = "Error while dialing: dial tcp 127.0.0.1:2379: connect: connection refused"
    failures = "After a reboot:\n" + "".join(klog(second, refusal, "W") for second in range(4))
    assert faults_in(failures + klog(6, "Caches are synced for autoregister controller", "I")) == []
    assert faults_in(failures + klog(6, "Caches are synced for RequestHeaderAuthRequestController", "I")) == [
        ("listener-down", ["127.0.0.1"])
    ]


REFUSED = (
    "The connection to the server 192.0.2.10:6443 was refused - did you specify the right host or port?\n"
)


@pytest.mark.parametrize(
    ("command", "output", "found"),
    [
        ("k get ns", "NAME   STATUS   AGE\nshop   Active   4d", []),
        ("kubectl uncordon n1", "node/n1 uncordoned", []),
        ("kubectl rollout status deploy/till", 'deployment "till" successfully rolled out', []),
        ("kubectl get pod till", 'Error from server (NotFound): pods "till" not found', []),
        ("kubectl version", "Client Version: v1.31.0\nServer Version: v1.31.2", []),
        ("oc login", "Login successful.", []),
        ("kubectl version", "Client Version: v1.31.0", API_DOWN),
        ("kubectl create ns shop --dry-run=client", "namespace/shop created (dry run)", API_DOWN),
    ],
)
def test_only_a_result_that_needs_the_api_shows_it_back(faults_in, command, output, found):
    assert faults_in(f"$ {command}\n{REFUSED}$ {command}\n{output}\n") == found


@pytest.mark.parametrize(
    ("error", "fault"),
    [
        ("dial tcp 10.96.4.4:443: connect: connection refused", "webhook-unreachable"),
        ('no endpoints available for service "gate"', "service-no-endpoints"),
    ],
)
def test_a_webhook_is_back_when_the_command_that_it_failed_works(faults_in, error, fault):
    failed = (
        "$ kubectl apply -f till.yaml\nError from server (InternalError): failed calling webhook "
        f'"gate.example.com": Post "https://gate.policy.svc:443/check?timeout=5s": {error}\n'
    )
    again = "$ kubectl apply -f till.yaml\nservice/till created\n"
    assert faults_in(failed + again) == []
    for later in (again.replace("till.yaml", "other.yaml"), f"{again}error: no objects passed to apply\n"):
        assert [found for found, _ in faults_in(failed + later)] == [fault]


@pytest.mark.parametrize(
    ("error", "found"),
    [
        ("dial tcp 203.0.113.9:443: i/o timeout", []),
        ("dial tcp: lookup files.example.com on 192.0.2.53:53: no such host", []),
        ("net/http: TLS handshake timeout", []),
        ("dial tcp 192.0.2.10:6443: i/o timeout", [("port-filtered", ["192.0.2.10"])]),
        (
            "dial tcp: lookup k8s.example.com on 192.0.2.53:53: no such host",
            [("dns-failure", ["192.0.2.53"])],
        ),
    ],
)
def test_a_manifest_that_cannot_be_downloaded_is_not_the_api(faults_in, error, found):
    command = "$ kubectl apply -f https://files.example.com/cni.yaml"
    assert faults_in(f"{command}\nUnable to connect to the server: {error}\n") == found


@pytest.mark.parametrize(
    ("words", "path", "is_the_api"),
    [
        ("Unable to connect to the server: no token:", "/oauth2/token", False),
        ("Unable to connect to the server:", "/k8s/clusters/c-1/version", True),
        ("sync failed:", "/apis/ledger/v1/entries", False),
        ("sync failed:", "/apis/batch/v1/jobs", True),
        ("sync failed:", "/apis/ledger.example.com/v1/entries", True),
    ],
)
def test_a_path_that_kubernetes_does_not_serve_is_not_the_api(faults_in, words, path, is_the_api):
    line = f'{words} Get "https://gw.example.com{path}": dial tcp 203.0.113.9:443: i/o timeout\n'
    assert faults_in(line) == [("port-filtered", ["203.0.113.9"])] * is_the_api


def test_etcd_may_turn_away_a_curl_that_shows_no_certificate(faults_in):
    rest = "https://192.0.2.10:2379/health\ncurl: (35) SSL routines::sslv3 alert bad certificate\n"
    assert faults_in(f"$ curl --cacert ca.crt {rest}") == []
    assert faults_in(f"$ curl --cert a.crt --key a.key {rest}") == [("certificate-rejected", ["192.0.2.10"])]


def test_falling_back_to_the_other_family_is_no_fault(faults_in):
    text = (
        "$ nc -zv cp 6443\nnc: connect to cp ({}) port 6443 (tcp) failed: Connection refused\n"
        "Connection to cp (192.0.2.11) 6443 port [tcp/*] succeeded!\n"
    )
    assert faults_in(text.format("2001:db8::11")) == []
    assert [culprits for _, culprits in faults_in(text.format("192.0.2.10"))] == [["192.0.2.10"]]


def test_an_etcd_member_that_was_then_removed_is_not_missed(faults_in):
    line = '{{"level":"warn","ts":"2025-05-14T10:00:{:02}Z",{}}}\n'
    probe = (
        '"msg":"prober detected unhealthy status","remote-peer-id":"c0ffee0123456789",'
        '"error":"dial tcp 192.0.2.12:2380: connect: connection refused"'
    )
    failures = "We shrank etcd.\n" + "".join(line.format(second, probe) for second in range(0, 50, 5))
    removal = line.format(47, '"msg":"removed remote peer","removed-remote-peer-id":"c0ffee0123456789"')
    assert faults_in(failures + removal) == []
    assert faults_in(failures + removal.replace("c0ffee", "decade")) == [("listener-down", ["192.0.2.12"])]


def test_helm_shows_the_api_back_by_installing_and_not_by_listing_repositories(faults_in):
    failed = (
        "$ helm install till .\nError: Kubernetes cluster unreachable: "
        'Get "https://192.0.2.10:6443/version": dial tcp 192.0.2.10:6443: connect: connection refused\n'
    )
    assert faults_in(f"{failed}$ helm install till .\nNAME: till\nSTATUS: deployed\n") == []
    assert faults_in(f"{failed}$ helm repo list\nNAME   URL\nshop   https://charts.example.com\n") == API_DOWN


@pytest.mark.parametrize(("second", "found"), [("192.0.2.10", []), ("192.0.2.11", API_DOWN)])
def test_a_login_speaks_only_for_the_server_that_it_names(faults_in, second, found):
    failed = f"$ oc login https://192.0.2.10:6443\n{REFUSED}"
    assert faults_in(f"{failed}$ oc login https://{second}:6443\nLogin successful.\n") == found
