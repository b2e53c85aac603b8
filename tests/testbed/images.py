"""The cluster's container images, as archives for containerd to import."""

import re
import shutil
import tempfile
from pathlib import Path

from tests.deploy.building import build, buildah
from tests.lab.tools import program, run
from tests.testbed.layout import CACHE
from tests.testbed.programs import BIN

DIALTRACE = "localhost/dialtrace:dev"  # the name in deploy/
TOOLS = "localhost/testbed-tools:1"
CONTROL_PLANE = "localhost/testbed-control-plane:1"
_CONTENTS = {
    TOOLS: ("kubectl", "coredns"),
    CONTROL_PLANE: ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd"),
}


def archive(image: str) -> Path:
    return CACHE / f"{image.removeprefix('localhost/').partition(':')[0]}.tar"


def prepare(*, rebuild: bool = True) -> None:
    """dialtrace's own image follows the checkout, unless `rebuild` is off and there is one already."""
    for image, names in _CONTENTS.items():
        if not archive(image).exists():
            _pack(image, [BIN / name for name in names])
    if rebuild or not archive(DIALTRACE).exists():
        built, saved = build(DIALTRACE), archive(DIALTRACE).with_suffix(".id")
        if not (archive(DIALTRACE).exists() and saved.exists() and saved.read_text() == built):
            _save(DIALTRACE)
            saved.write_text(built)


def _pack(image: str, programs: list[Path]) -> None:
    """The programs and busybox. By default it sleeps, so that it can be a pod's sandbox too."""
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        root = Path(scratch)
        root.chmod(0o755)
        for folder in ("bin", "tmp"):
            (root / folder).mkdir()
        for path in (program("busybox"), *programs):
            shutil.copy(path, root / "bin")
        for applet in {*run("busybox", "--list").stdout.split()} - {"busybox"}:
            (root / "bin" / applet).symlink_to("busybox")
        # conda-forge's static programs need the dynamic loader too, though ldd does not say so of them.
        needed = run("ldd", program("true"), *programs, check=False).stdout
        run("cp", "--dereference", "--parents", *{*re.findall(r"\s(/(?:usr/)?lib\S+) \(", needed)}, root)
        container = buildah("from", "scratch")
        buildah("add", container, root, "/")
    buildah("config", "--env=PATH=/bin", "--cmd=sleep 2000000000", container)
    buildah("commit", "--quiet", "--rm", container, image)
    _save(image)
    buildah("rmi", image)


def _save(image: str) -> None:
    partial = archive(image).with_suffix(".partial")
    partial.unlink(missing_ok=True)
    buildah("push", "--quiet", image, f"docker-archive:{partial}:{image}")
    partial.rename(archive(image))
