"""Build the native trackers and the probes. Everything declarative is in pyproject.toml."""

from glob import glob

from setuptools import Extension, setup

PACKAGE = "tracer/dialtrace"
ROWS = f"{PACKAGE}/flows/native"


def tracker(name: str, *includes: str) -> Extension:
    """A source's native tracker, linked with the row builder that all sources share."""
    folders = [f"{PACKAGE}/{name}/native", ROWS]
    return Extension(
        f"dialtrace.{name}._tracker",
        sources=sorted(file for folder in folders for file in glob(f"{folder}/*.c")),
        depends=sorted(file for folder in (*folders, *includes) for file in glob(f"{folder}/*.h")),
        include_dirs=[*folders, *includes],
        extra_compile_args=["-std=gnu11", "-O2", "-Wall", "-Wextra", "-fvisibility=hidden"],
    )


CLASSIFIER = Extension(
    "dialtrace.flows._handshake", [f"{ROWS}/python/module.c", f"{ROWS}/handshake.c"], include_dirs=[ROWS]
)

setup(ext_modules=[CLASSIFIER, tracker("capture"), tracker("probes", "bpf")])
