"""Diagnose 100,000 connections against 5,000 nodes and 20,000 pods, and a tenth of each.

Run as `python -m bench.diagnose`. Loading the context is timed apart from judging the rows.
Then diagnose 500 and 5,000 servers that all fail, in several ways.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import yaml

from bench.large_cluster import FILTERED_NODE, LargeCluster, node_ip
from dialtrace import inputs, pipeline
from dialtrace.cluster.load import load_cluster
from dialtrace.cluster.model import Cluster
from dialtrace.cluster.options import ContextOptions
from dialtrace.report.diagnosis import as_json
from tests.rows import tick
from tests.rules.stories import refused, timed_out, worked

TENTH, FULL = LargeCluster(500, 2_000, 10_000), LargeCluster(5_000, 20_000, 100_000)


def timed(work: Callable) -> tuple[object, str]:
    started_s, started_cpu_s = time.perf_counter(), time.process_time()
    result = work()
    return result, f"{time.perf_counter() - started_s:.2f} ({time.process_time() - started_cpu_s:.2f})"


def load(path: Path) -> Cluster:
    return load_cluster(ContextOptions(cluster=(str(path),)), on_node=False, warn=sys.exit)


def measure(size: LargeCluster, directory: Path) -> dict[str, str]:
    as_yaml, dump, flows = (directory / name for name in ("cluster.yaml", "cluster.json", "flows.parquet"))
    size.write_yaml(as_yaml)
    size.write_json(dump)
    size.write_flows(flows)
    cluster, yaml_s = timed(lambda: load(as_yaml))
    same, json_s = timed(lambda: load(dump))
    assert cluster == same and cluster.kinds == {"Node": size.nodes, "Pod": size.pods}
    diagnosis, diagnose_s = timed(lambda: pipeline.diagnose(inputs.resolve([str(flows)]), cluster))
    (finding,) = json.loads(as_json(diagnosis))["findings"]
    assert (finding["id"], finding["culprits"][0]["address"]) == ("port-filtered", node_ip(FILTERED_NODE))
    peer_s = "not run"  # at full size it takes minutes and gigabytes
    if size is TENTH:
        _, peer_s = timed(lambda: yaml.load(as_yaml.read_text(), yaml.CSafeLoader))
    return {
        "Connections": f"{size.connections:,}",
        "Nodes": f"{size.nodes:,}",
        "Pods": f"{size.pods:,}",
        "Diagnose": diagnose_s,
        "YAML, MB": f"{as_yaml.stat().st_size / 1e6:.0f}",
        "Load YAML": yaml_s,
        "Load as JSON": json_s,
        "PyYAML's C loader": peer_s,
    }


def failing_servers(count: int, fails: Callable[[int], bool], make: Callable) -> float:
    """CPU seconds to judge ten connects to each of so many kubelets."""
    rows = [
        (make if fails(n) else worked)(n * 60 / count, server_ip=node_ip(n % count), server_port=10250)
        for n in range(10 * count)
    ]
    ticks, times_s = [tick(rows)], []
    for _ in range(3):
        started_s = time.process_time()
        assert pipeline.diagnose_ticks(ticks, Cluster()).verdict == "fault"
        times_s.append(time.process_time() - started_s)
    return min(times_s)


def growth() -> None:
    print("\n| Connects are | 500 servers | 5,000 servers | Ratio |\n|---|---:|---:|---:|")
    for name, fails, make in (
        ("all refused", lambda n: True, refused),
        ("all unanswered", lambda n: True, timed_out),
        ("a third unanswered", lambda n: n * 2654435761 % 97 < 32, timed_out),
    ):
        few_s, many_s = (failing_servers(count, fails, make) for count in (500, 5000))
        print(f"| {name} | {few_s:.2f} | {many_s:.2f} | {many_s / few_s:.1f} |")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        measure(LargeCluster(50, 200, 1000), Path(directory))  # pays for the imports
        results = [measure(size, Path(directory)) for size in (TENTH, FULL)]
    print("Seconds, with CPU seconds in brackets.\n")
    for cells in (results[0], ["---:"] * len(results[0]), *(result.values() for result in results)):
        print(f"| {' | '.join(cells)} |")
    growth()


if __name__ == "__main__":
    main()
