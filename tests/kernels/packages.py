"""Debian's kernels and their headers, unpacked and never installed."""

import re
import subprocess
import tempfile
from pathlib import Path

from tests.lab.tools import REPOSITORY, program

STORE = REPOSITORY / "build" / "kernels"


def unpacked(suite: str, series: str) -> Path:
    """The root of a tree with boot/, lib/modules/ and usr/src/, from the mirror that this machine uses."""
    root = STORE / series
    if root.exists():
        return root
    STORE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=STORE) as name:
        scratch = Path(name)
        apt = _apt_options(scratch, suite)
        subprocess.run(["apt-get", *apt, "-qq", "--error-on=any", "update"], check=True)
        names = _output("apt-cache", *apt, "pkgnames", f"linux-image-{series}.")
        releases = re.findall(r"^linux-image-([\d.]+(?:-\d+|\+deb\d+))-amd64$", names, re.MULTILINE)
        release = max(releases, key=lambda text: [int(number) for number in re.findall(r"\d+", text)])
        packages = [
            f"linux-image-{release}-amd64",
            *(f"linux-headers-{release}-{x}" for x in ("amd64", "common")),
        ]
        subprocess.run(["apt-get", *apt, "-qq", "download", *packages], check=True, cwd=scratch)
        tree = scratch / "tree"
        for package in scratch.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, tree], check=True)
        if not (tree / "lib").exists():
            (tree / "lib").symlink_to("usr/lib")
        subprocess.run([program("depmod"), "--basedir", tree, f"{release}-amd64"], check=True)
        tree.rename(root)
    return root


def _apt_options(scratch: Path, suite: str) -> list[str]:
    """A private apt state, so that this machine's own sources stay as they are."""
    mirrors = _output("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian")
    keyring = "signed-by=/usr/share/keyrings/debian-archive-keyring.gpg"
    (scratch / "sources.list").write_text(f"deb [arch=amd64 {keyring}] {mirrors.split()[0]} {suite} main\n")
    (scratch / "lists" / "partial").mkdir(parents=True)
    settings = {
        "Dir::Etc::SourceList": scratch / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": scratch / "lists",
        "Dir::Cache": scratch,
        "APT::Sandbox::User": "root",
    }
    return [f"-o{name}={value}" for name, value in settings.items()]


def _output(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout
