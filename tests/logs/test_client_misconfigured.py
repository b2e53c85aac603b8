"""The real kubectl with no kubeconfig, from its own words and from the probes."""

import pytest

from tests.lab import Lab
from tests.lab.tools import program
from tests.logs.reading import diagnosis_of, faults, saved
from tests.probes import tracing
from tests.rules import stories

FALLBACK = {"client_ip": "127.0.0.1", "server_ip": "127.0.0.1", "server_port": 8080}


def test_one_refusal_of_kubectl_at_the_fallback_is_the_fault():
    [finding] = stories.diagnose([stories.refused(1, comm="kubectl", **FALLBACK)]).findings
    assert (finding.id, finding.culprits[0].address) == ("client-misconfigured", "127.0.0.1")


@pytest.mark.parametrize(
    "rows",
    [
        [stories.refused(1, comm="python3", **FALLBACK)],
        [stories.refused(1, comm="kubectl", **FALLBACK), stories.worked(9, comm="kubectl", **FALLBACK)],
    ],
    ids=["an application", "kubectl proxy"],
)
def test_other_uses_of_that_port_are_not(rows):
    assert "client-misconfigured" not in [finding.id for finding in stories.diagnose(rows).findings]


@pytest.mark.live
def test_the_real_kubectl_is_named_by_its_error_and_by_a_live_trace(tmp_path):
    with Lab() as lab:
        laptop, flows = lab.host("laptop", "192.0.2.50/24"), tmp_path / "flows.parquet"
        with tracing.live_command([laptop], "--ports", "8080", "-o", "none", "-w", flows):
            kubectl = laptop.run(
                "env", "-i", f"HOME={tmp_path}", program("kubectl"), "get", "nodes", check=False
            )
    traced = tracing.diagnosis_of(flows)
    assert set(tracing.faults(traced)) == {"client-misconfigured"}
    [(fault, [address])] = faults(diagnosis_of(saved(tmp_path, kubectl.stderr)))
    assert fault == "client-misconfigured"
    assert address in tracing.faults(traced)[fault]
