"""Load a dump of 500 nodes, and of the largest supported cluster, beside a parser that takes it whole.

Run as `python -m bench.context`. It writes a file of 1 GB to the temporary directory.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.large_cluster import LargeCluster

SMALL, LARGEST = LargeCluster(500, 15_000, 0), LargeCluster(5_000, 150_000, 0)
OURS = """
from dialtrace.cluster.load import ContextOptions, load_cluster
cluster = load_cluster(ContextOptions(cluster=(sys.argv[1],)), on_node=False, warn=sys.exit)
assert len(cluster.pods) == int(sys.argv[2])
"""
PEERS = {
    "json": "import json; json.load(open(sys.argv[1]))",
    "yaml": "import yaml; yaml.load(open(sys.argv[1]), yaml.CSafeLoader)",
}


def cost(program: str, path: Path, size: LargeCluster) -> str:
    process = subprocess.Popen([sys.executable, "-c", f"import sys\n{program}", path, str(size.pods)])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss >> 10} MB"


def main() -> None:
    print("CPU seconds and peak memory. The peers are json.load and PyYAML's C loader.\n")
    print("| Nodes | Pods | File | dialtrace | Peer |\n|--:|--:|--:|--:|--:|")
    for size, form in ((SMALL, "json"), (LargeCluster(500, 2_000, 0), "yaml"), (LARGEST, "json")):
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, f"cluster.{form}")
            (size.write_json if form == "json" else size.write_yaml)(path)
            peer = "not run" if size is LARGEST else cost(PEERS[form], path, size)
            file = f"{path.stat().st_size / 1e6:.0f} MB of {form.upper()}"
            print(
                f"| {size.nodes:,} | {size.pods:,} | {file} | {cost(OURS, path, size)} | {peer} |", flush=True
            )


if __name__ == "__main__":
    main()
