"""pack.py WHEEL URL: write the archive and manifest for krew, to be served from URL, beside the wheel."""

import hashlib
import sys
import tarfile
from pathlib import Path
from string import Template

HERE = Path(__file__).resolve().parent
GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def pack(wheel: Path, url: str) -> Path:
    version = wheel.name.split("-")[1]
    architecture = next(go for machine, go in GO_ARCHITECTURES.items() if wheel.stem.endswith(machine))
    archive = wheel.with_name(f"dialtrace-{version}-linux-{architecture}.tar.gz")
    with tarfile.open(archive, "w:gz") as packed:
        for path in (wheel, HERE / "kubectl-dialtrace", HERE.parents[1] / "LICENSE"):
            packed.add(path, path.name)
    _, _, template = (HERE / "dialtrace.yaml").read_text().partition("\n")
    manifest = wheel.with_name("dialtrace.yaml")
    manifest.write_text(
        Template(template).substitute(
            VERSION=version,
            ARCH=architecture,
            URL=url.rstrip("/"),
            ARCHIVE=archive.name,
            SHA256=hashlib.sha256(archive.read_bytes()).hexdigest(),
        )
    )
    return manifest


if __name__ == "__main__":
    print(pack(Path(sys.argv[1]), sys.argv[2]))
