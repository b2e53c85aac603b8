"""Playing a scenario under `dialtrace live` with its default flags, in place of tcpdump."""

from concurrent.futures import ThreadPoolExecutor

from tests.lab import Lab
from tests.probes.tracing import diagnosis_of, live_command
from tests.scenarios.catalogue import scenarios
from tests.scenarios.stage import Stage


class TracedStage(Stage):
    def __init__(self, lab, setting):
        super().__init__(lab, setting)
        self.flows = lab.directory / "flows.parquet"
        self._pods = []

    def pod(self, node, *arguments, **manifest):
        self._pods.append((node, super().pod(node, *arguments, **manifest)))
        return self._pods[-1][1]

    def saved_objects(self):
        path = self.lab.directory / "cluster.yaml"
        path.write_text(self.manifests.as_yaml())
        return path

    def observe(self, host):
        """A node's kernel is its pods' too."""
        hosts = [host, *(pod for node, pod in self._pods if node is host)]
        return live_command(hosts, "-o", "none", "-w", self.flows, "--cluster", self.saved_objects())


def play_live(name):
    """The scenario's truth, and the diagnosis of its trace."""
    scenario = scenarios()[name]
    with Lab() as lab:
        stage = TracedStage(lab, scenario.setting)
        truth = scenario.play(stage)
        addresses = lab.directory / "ip-addr.txt"
        addresses.write_text(stage.ip_addr)
        return truth, diagnosis_of(stage.flows, "--cluster", stage.saved_objects(), "--addresses", addresses)


def play_side_by_side(names):
    with ThreadPoolExecutor(len(names)) as pool:
        return list(pool.map(play_live, names))
