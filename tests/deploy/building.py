"""Building the project's image with buildah, with no image registry."""

import os
import ssl
import tempfile
from pathlib import Path

from tests.lab import tools

LOCAL_BASE = "localhost/dialtrace-base:bookworm"


def buildah(*arguments) -> str:
    return tools.run("buildah", *arguments, timeout=1800).stdout.strip()


def base() -> str:
    """$BASE, or else Debian from debootstrap, which is made once and kept."""
    if named := os.environ.get("BASE"):
        return named
    if tools.run("buildah", "inspect", "--type=image", LOCAL_BASE, check=False).returncode:
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch, "root")
            tools.run("debootstrap", "--variant=minbase", "bookworm", root, timeout=900)
            container = buildah("from", "scratch")
            buildah("add", container, root, "/")
            buildah("commit", "--quiet", "--rm", container, LOCAL_BASE)
    return LOCAL_BASE


def build(tag: str, *flags: str) -> str:
    """Returns its id. The stages stay in buildah's cache, about 1.5 GB, until `buildah rmi --prune`."""
    buildah(
        *("build", "--layers", "--isolation=chroot", "--network=host", f"--tag={tag}"),
        # buildah's own defaults are above what some sandboxes allow.
        *("--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"),
        f"--secret=id=ca,src={ssl.get_default_verify_paths().cafile or os.devnull}",
        *(f"--build-arg=BASE={base()}", *flags, tools.REPOSITORY),
    )
    return buildah("inspect", "--type=image", "--format={{.FromImageID}}", tag)
