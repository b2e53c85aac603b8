"""Diagnose 100,000 connections against 5,000 nodes and 20,000 pods, and a tenth of each.

Run as `python -m bench.diagnose`. bench.context times the loading of the context.
Then diagnose 500 and 5,000 servers that all fail, in several ways.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench.large_cluster import FILTERED_NODE, LargeCluster, node_ip
from dialtrace import inputs, pipeline
from dialtrace.cluster.load import load_cluster
from dialtrace.cluster.model import Cluster, Node
from dialtrace.cluster.options import ContextOptions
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
    dump, flows = directory / "cluster.json", directory / "flows.parquet"
    size.write_json(dump)
    size.write_flows(flows)
    cluster = load(dump)
    diagnosis, diagnose_s = timed(lambda: pipeline.diagnose(inputs.resolve([str(flows)]), cluster))
    (finding,) = diagnosis.findings
    assert (finding.id, finding.culprits[0].address) == ("port-filtered", node_ip(FILTERED_NODE))
    return {
        "Connections": f"{size.connections:,}",
        "Nodes": f"{size.nodes:,}",
        "Pods": f"{size.pods:,}",
        "Diagnose": diagnose_s,
    }


def failing_servers(count: int, fails: Callable[[int], bool], make: Callable) -> float:
    """CPU seconds to judge ten connects to each of so many kubelets."""
    rows = [
        (make if fails(n) else worked)(n * 60 / count, server_ip=node_ip(n % count), server_port=10250)
        for n in range(10 * count)
    ]
    nodes = tuple(Node(f"node-{n}", (node_ip(n),), ready=True) for n in range(count))
    ticks, times_s = list(pipeline.prepare((each for each in [tick(rows)]), Cluster(nodes))), []
    for _ in range(3):
        started_s = time.process_time()
        assert pipeline.diagnose_ticks(ticks, Cluster(nodes)).verdict == "fault"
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
