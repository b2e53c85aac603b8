import gzip
import json
import subprocess
import sys
import tarfile
import tracemalloc

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from dialtrace.cluster import saved_text
from dialtrace.cluster.inventory import Inventory
from dialtrace.cluster.manifests import holds_objects, read_member
from dialtrace.errors import DialtraceError
from tests.cluster.objects import (
    PLUMBING,
    cluster_of,
    endpoints,
    infrastructure,
    listed,
    load,
    node,
    pod,
    resource,
    service,
)

OBJECTS = [
    node("master-0", "192.0.2.10", "2001:db8::10", spec={"podCIDR": "10.128.0.0/23"}),
    pod("operator", "10.128.0.7", on="master-0"),
    service("kubernetes", "172.30.0.1"),
    endpoints("kubernetes", "192.0.2.10"),
    infrastructure(apiServerInternalIPs=["192.0.2.5"]),
]
YAML = yaml.safe_dump(listed(*OBJECTS))
JSON = json.dumps(listed(*OBJECTS), indent=4)
SECRET = resource("Secret", "key", "default", data={"password": "aHVudGVyMg=="})

PROMPTS = (
    *("(venv) me@host:~$ ", "C:\\Users\\me>", "master-0:~ # ", "~ \u276f ", "+ ", "-bash-4.2$ ", "# "),
    *("[12:01] {prod} % ", " ~/src \ue0b0 main \ue0b0 ", "bastion: ~ $ ", "\u250c\u2500[me]\n\u2514\u2500> "),
)
SAVED = {
    "json": JSON,
    "compact json": json.dumps(listed(*OBJECTS)),
    "json array": json.dumps(OBJECTS),
    "json lines": "\n".join(map(json.dumps, OBJECTS)),
    "cluster-info dump": f"{JSON}\n==== START logs for a ====\n{{ a log\n==== END logs for a ====\n{JSON}",
    "documents": yaml.safe_dump_all([None, *OBJECTS, None]),
    "flow style": yaml.safe_dump(listed(*OBJECTS), default_flow_style=True),
    "appended lists": "".join(yaml.safe_dump(listed(one)) for one in OBJECTS),
    "appended objects": "".join(map(yaml.safe_dump, OBJECTS)),
    "given twice": f"{YAML}---\n{YAML}",
    "other kinds": yaml.safe_dump(
        listed(SECRET, *OBJECTS, resource("Node", "c", api="config.openshift.io/v1"))
    ),
    "prompts": f"[core@master-0 ~]$ oc get nodes,pods -A -o yaml\n{YAML}[core@master-0 ~]$ ",
    "prompts round json": f"PS C:\\Users\\sre> kubectl get nodes -o json\n{JSON}\nPS C:\\Users\\sre> ",
    "kubectl's warning": f"Warning: v1 Endpoints is deprecated in v1.33+; use EndpointSlice\n{YAML}",
    "retyped": YAML.replace("kind: Node", "kind: node").replace("InternalIP\n", "internalIp\n"),
    "numbers with a point": JSON.replace(": 443", ": 443.0"),
    **{
        f"{prompt} round {form}": f"{prompt}kubectl get all -o {form}\n{output}\n{prompt}"
        for form, output in (("yaml", YAML), ("json", JSON))
        for prompt in PROMPTS
    },
    "a banner": f"Last login: Fri Dec 25 19:00:01 2026 from 192.0.2.1\n  * Support: example.com\n{YAML}",
    "a banner that looks like yaml": f"Welcome\n   load: 0.1\n{YAML}",
    "a remark above json": f"note: from the bastion\n{JSON}",
    "a yaml list": yaml.safe_dump([{"about": "x"} | one for one in OBJECTS], sort_keys=False),
    "prompts between outputs": "".join(f"m0:~ # oc get x\n{yaml.safe_dump(one)}" for one in OBJECTS),
    "no kinds": json.dumps(
        [{k: v for k, v in o.items() if k not in ("kind", "apiVersion")} for o in OBJECTS]
    ),
    "comments": YAML.replace("\n  status:", "\n  # checked\n# twice\n  status:"),
    "fenced": f"```yaml\n{YAML}```\n",
    "indented": "".join(f"    {line}\n" for line in YAML.splitlines()),
    "bom and crlf": YAML.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": YAML.replace("\n", "\r\n").encode("utf-16"),
    "powershell json": JSON.encode("utf-16"),
    "utf-16 without a mark": YAML.encode("utf-16-be"),
    "windows-1252": f"# caf\xe9\n{YAML}".encode("cp1252"),
    "gzipped": gzip.compress(YAML.encode()),
}


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("form", SAVED)
def test_a_file_gives_the_same_context_however_it_was_saved(tmp_path, form):
    clean = cluster_of(tmp_path, *OBJECTS)
    assert clean.kinds == {"Node": 1, "Pod": 1, "Service": 1, "Endpoints": 1, "Infrastructure": 1}
    assert load(save(tmp_path / "saved", SAVED[form])) == clean


@pytest.mark.parametrize(
    "form", ["json", "compact json", "cluster-info dump", "indented", "powershell", "gzipped"]
)
@pytest.mark.parametrize("block_bytes", [97, 256])
def test_where_the_blocks_of_a_long_file_end_changes_nothing(tmp_path, monkeypatch, form, block_bytes):
    clean = cluster_of(tmp_path, *OBJECTS)
    monkeypatch.setattr(saved_text, "_BLOCK_BYTES", block_bytes + block_bytes % 2 * (form == "powershell"))
    assert load(save(tmp_path / "saved", SAVED[form])) == clean


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_letters_beyond_ascii_survive_each_encoding(tmp_path, encoding):
    body = node("a", labels={"topology.kubernetes.io/zone": "Zürich-Süd"})
    content = yaml.safe_dump(body, allow_unicode=True).encode(encoding)
    assert load(save(tmp_path / "saved", content)).nodes[0].zone == "Zürich-Süd"


@pytest.mark.parametrize("dump", [json.dumps, lambda body: yaml.dump(body, Dumper=yaml.CSafeDumper)])
def test_a_long_list_is_never_held_whole(tmp_path, dump):
    bulky = [node(f"n{i}", annotations={"note": f"{i}".ljust(100_000, "x")}) for i in range(300)]
    path = save(tmp_path / "nodes", dump(listed(*bulky)))
    load(save(tmp_path / "pays-for-the-imports", dump(listed(*bulky[:5]))))
    tracemalloc.start()
    try:
        assert len(load(path).nodes) == 300
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()


def test_an_insights_archives_objects_are_known_by_their_shape(tmp_path):
    addresses = {"addresses": [{"type": "InternalIP", "address": "192.0.2.10"}]}
    files = {
        "node/master-0": {"status": addresses},
        "machines/openshift-machine-api/master-0": {"spec": {"providerSpec": {}}, "status": addresses},
        "pod/services/proxy": {"spec": {"containers": []}},
        "network": {"spec": {"clusterNetwork": [{"cidr": "10.128.0.0/14"}]}},
        "clusteroperator/network": {"status": {"conditions": []}},
    }
    for name, body in files.items():
        save(tmp_path / f"config/{name}.json", json.dumps({"metadata": {"name": "x"}} | body))
    save(tmp_path / "config/alerts.json", '["podIP", 7]')
    assert load(tmp_path).kinds == {"Node": 1, "Pod": 1, "Network": 1}


def test_a_dumps_member_that_breaks_off_keeps_its_first_objects_and_marks_the_context():
    inventory = Inventory()
    with pytest.raises(DialtraceError, match=r"dump/all\.json, line \d+: not valid JSON"):
        read_member("dump/all.json", JSON[: JSON.index("172.30.0.1")].encode(), inventory)
    cluster = inventory.cluster(pytest.fail)
    assert cluster.kinds == {"Node": 1, "Pod": 1}
    assert "dump/all.json" in cluster.incomplete[0]


def test_objects_far_down_a_long_file_of_a_directory_are_found(tmp_path):
    others = [resource("Deployment", f"d{n}", annotations={"note": "x" * 500_000}) for n in range(6)]
    save(tmp_path / "all.json", json.dumps(listed(*others, OBJECTS[0]), indent=4))
    assert load(tmp_path).kinds == {"Node": 1}


def test_only_files_that_may_hold_objects_are_opened():
    assert holds_objects("namespaces/events/core/pods.yaml") and holds_objects("nodes.json.gz")
    for name in ("ns/core/secrets.yaml", "secrets/ns/key.json", "ns/events.json", "a.log", "._nodes.json"):
        assert not holds_objects(name), name


def _laughs(levels):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 10)}]" for n in range(levels)]
    return "\n".join(["kind: Node", *lines])


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (_laughs(10), "its aliases stand for"),
        (f"kind: Pod\ns: &s {'x' * 100_000}\nargs: [{'*s, ' * 1000}]", "its aliases stand for"),
        (f"kind: {'[' * 100_000}", "nested beyond reason|nesting depth"),
        (f'{{"kind": {"[" * 100_000}', "nested or numbered beyond reason"),
        (gzip.compress(b"kind: Node\n") + gzip.compress(b" " * (1 << 20)) * 3000, "times its size"),
        ("kind: A\n" * 100_000, "too small to be a cluster's"),
    ],
    ids=["aliases", "aliased text", "deep yaml", "deep json", "inflation", "tiny objects"],
)
def test_a_small_file_that_stands_for_a_huge_one_is_refused(tmp_path, content, complaint):
    with pytest.raises(DialtraceError, match=complaint):
        load(save(tmp_path / "hostile", content))


def test_anchors_and_merge_keys_that_a_person_wrote_resolve(tmp_path):
    text = "kind: List\nitems:\n- &n {kind: Node, metadata: {name: a}}\n- <<: *n\n  metadata: {name: b}\n"
    assert [found.name for found in load(save(tmp_path / "a.yaml", text)).nodes] == ["a", "b"]


def test_the_api_servers_own_list_implies_the_kind_of_its_items(tmp_path):
    bare = {key: value for key, value in OBJECTS[0].items() if key not in ("kind", "apiVersion")}
    path = save(tmp_path / "nodes", json.dumps({"kind": "NodeList", "apiVersion": "v1", "items": [bare]}))
    assert [found.name for found in load(path).nodes] == ["master-0"]


def test_a_must_gather_gives_each_object_once_and_its_secrets_stay_unopened(tmp_path):
    root = tmp_path / "must-gather.local.1" / "quay-io-sha256-0a1b"
    master, operator = OBJECTS[:2]
    save(root / "cluster-scoped-resources/core/nodes/master-0.yaml", "---\n" + yaml.safe_dump(master))
    save(root / "namespaces/default/core/pods.yaml", yaml.safe_dump(listed(operator) | {"kind": "PodList"}))
    save(root / "namespaces/default/pods/operator/operator.yaml", yaml.safe_dump(operator))
    save(root / "namespaces/default/core/secrets.yaml", yaml.safe_dump(node("from-secrets", "192.0.2.9")))
    save(root / "namespaces/default/core/events.yaml", "not: [even yaml")
    save(root / "namespaces/default/pods/operator/logs/current.log", "kind: Pod")
    save(root / "namespaces/other/core/pods.yaml", "kind: Pod\nmetadata: {name: [cut")
    warnings = []
    assert load(tmp_path, warn=warnings.append).kinds == {"Node": 1, "Pod": 1}
    assert len(warnings) == 1
    assert "other/core/pods.yaml, line 3" in warnings[0]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "line 1: the file is empty"),
        ("\n\nNAME      STATUS\nmaster-0  Ready\n", "line 3: expected a Kubernetes object"),
        ("kind: Node\nmetadata:\n\tname: a\n", "line 3: not valid YAML"),
        ("kind: Node\nmetadata: *gone\n", "line 2: not valid YAML"),
        ("kind: Node\nmetadata: \x07\n", "line 2: not valid YAML"),
        ('{\n"kind": "List",\n"items": [\n', "line 4: not valid JSON"),
        ('{"kind": "Pod"}\n' + YAML, "line 2: YAML follows JSON"),
        ("1: lo: <LOOPBACK,UP> mtu 65536\n", "line 1: expected a Kubernetes object"),
        (b"\xd4\xc3\xb2\xa1\x02\x00\x04\x00\x00\x00\x00\x00\x01", "line 1: this is binary data"),
        (gzip.compress(tarfile.TarInfo("must-gather").tobuf(), mtime=0), "line 1: this is an archive"),
        ("apiVersion: v1\nkind: Config\nclusters: []\n", "line 1: this is a kubeconfig"),
    ],
)
def test_the_wrong_file_is_an_error_that_names_the_file_and_line(tmp_path, content, complaint):
    path = save(tmp_path / "wrong.yaml", content)
    with pytest.raises(DialtraceError) as error:
        load(path)
    assert f"{path}, {complaint}" in str(error.value)


def test_a_missing_file_and_an_empty_directory_are_errors(tmp_path):
    with pytest.raises(DialtraceError, match=r"gone\.yaml: No such file"):
        load(tmp_path / "gone.yaml")
    with pytest.raises(DialtraceError, match=r"no Node, .* in this directory"):
        load(tmp_path)


def test_an_error_never_quotes_a_secret(tmp_path):
    with pytest.raises(DialtraceError) as error:
        load(save(tmp_path / "secret.yaml", "kind: Secret\nstringData:\n  password: hunter2: x\n"))
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "warning", "nodes"),
    [
        (yaml.safe_dump(SECRET), "adds no context", 0),
        (YAML[: YAML.index("  kind: Pod")], "may be cut off", 1),
        (
            YAML.replace("address: 192.0.2.10", "address: x-ipv4-0001-x"),
            "'x-ipv4-0001-x' in Node master-0",
            1,
        ),
    ],
)
def test_what_could_not_be_used_is_a_warning(tmp_path, content, warning, nodes):
    warnings = []
    assert len(load(save(tmp_path / "a.yaml", content), warn=warnings.append).nodes) == nodes
    assert len(warnings) == 1
    assert warning in warnings[0]


def test_names_and_addresses_that_look_like_other_yaml_types_stay_text(tmp_path):
    text = "kind: Node\nmetadata: {name: no}\n"
    text += "status: {addresses: [{type: InternalIP, address: 2001:0:0:1:2:3:4:5}]}"
    (found,) = load(save(tmp_path / "a.yaml", text)).nodes
    assert (found.name, found.internal_ips) == ("no", ("2001::1:2:3:4:5",))


@given(st.data())
def test_a_field_of_the_wrong_type_never_crashes(data):
    body = json.loads(json.dumps(data.draw(st.sampled_from([*OBJECTS, *PLUMBING]))))
    parent, key = body, data.draw(st.sampled_from(sorted(body)))
    while parent[key] and isinstance(parent[key], dict | list) and data.draw(st.integers(0, 4)):
        parent = parent[key]
        key = data.draw(st.sampled_from(sorted(parent) if isinstance(parent, dict) else range(len(parent))))
    parent[key] = data.draw(st.sampled_from([None, 7, 1.5, True, "", "x", [], [None], [[]], {}, {"a": []}]))
    inventory = Inventory()
    inventory.add(body)
    assert sum(inventory.cluster(lambda _: None).kinds.values()) <= 1


def test_no_context_imports_no_parser_or_client():
    script = """
import sys
from dialtrace.cluster import load, names, options
names.Names(load.load_cluster(options.ContextOptions(), on_node=False, warn=print))
print({"yaml", "lightkube", "pyroute2"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
