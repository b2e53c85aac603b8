"""Debian's kernels, and programs for their guests, unpacked and never installed."""

import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from tests.lab.tools import REPOSITORY, program

STORE = REPOSITORY / "build" / "kernels"


def kernel(suite: str, series: str, architecture: str = "amd64") -> Path:
    """The root of a tree with boot/, lib/modules/ and usr/src/."""

    def packages(apt: list[str]) -> list[str]:
        names = _output("apt-cache", *apt, "pkgnames", f"linux-image-{series}.")
        releases = re.findall(rf"^linux-image-([\d.]+(?:-\d+|\+deb\d+))-{architecture}$", names, re.MULTILINE)
        release = max(releases, key=lambda text: [int(number) for number in re.findall(r"\d+", text)])
        headers = (f"linux-headers-{release}-{part}" for part in (architecture, "common"))
        return [f"linux-image-{release}-{architecture}", *headers]

    tree = _unpacked(
        series if architecture == "amd64" else f"{series}-{architecture}", suite, architecture, packages
    )
    [modules] = (tree / "lib" / "modules").iterdir()
    if not (modules / "modules.dep").exists():
        subprocess.run([program("depmod"), "--basedir", tree, modules.name], check=True)
    return tree


def programs(name: str, packages: Sequence[str], architecture: str = "amd64") -> Path:
    """The root of a tree with these packages, and not their dependencies."""
    return _unpacked(name, "bookworm", architecture, lambda apt: packages)


def _unpacked(name: str, suite: str, architecture: str, choose: Callable[[list[str]], Sequence[str]]) -> Path:
    """From the mirror that this machine uses."""
    root = STORE / name
    if root.exists():
        return root
    STORE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=STORE) as folder:
        scratch = Path(folder)
        apt = _apt_options(scratch, suite, architecture)
        subprocess.run(["apt-get", *apt, "-qq", "--error-on=any", "update"], check=True)
        subprocess.run(["apt-get", *apt, "-qq", "download", *choose(apt)], check=True, cwd=scratch)
        tree = scratch / "tree"
        for package in scratch.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, tree], check=True)
        if not (tree / "lib").exists():
            (tree / "lib").symlink_to("usr/lib")
        tree.rename(root)
    return root


def _apt_options(scratch: Path, suite: str, architecture: str) -> list[str]:
    """A private apt state, so that this machine's own sources stay as they are."""
    mirrors = _output("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian")
    keyring = "signed-by=/usr/share/keyrings/debian-archive-keyring.gpg"
    (scratch / "sources.list").write_text(
        f"deb [arch={architecture} {keyring}] {mirrors.split()[0]} {suite} main\n"
    )
    (scratch / "lists" / "partial").mkdir(parents=True)
    settings = {
        "Dir::Etc::SourceList": scratch / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": scratch / "lists",
        "Dir::Cache": scratch,
        "Dir::State::status": "/dev/null",
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Sandbox::User": "root",
    }
    return [f"-o{name}={value}" for name, value in settings.items()]


def _output(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout
