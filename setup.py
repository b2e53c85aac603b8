"""Build the native trackers and the probes. Everything declarative is in pyproject.toml."""

import os
import platform
import subprocess
import sys
import tempfile
from glob import glob
from pathlib import Path

from setuptools import Command, Extension, setup
from setuptools.command.build import build
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

PACKAGE = "tracer/dialtrace"
ROWS = f"{PACKAGE}/flows/native"
WIRE = f"{PACKAGE}/wire"


def tracker(name: str, *includes: str) -> Extension:
    """A source's native tracker, linked with the parsers and the row builder that all sources share."""
    folders = [f"{PACKAGE}/{name}/native", WIRE, ROWS]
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


class BuildNative(build_ext):
    """With gcc, optimise across files, which takes a seventh off the decoder's time."""

    def build_extensions(self) -> None:
        # clang would need a linker plugin that may not be installed.
        version = subprocess.run([self.compiler.compiler_so[0], "--version"], capture_output=True, text=True)
        if "Free Software Foundation" in version.stdout:
            flags = ["-O3", "-flto", "-fno-tree-vectorize"]
            for extension in self.extensions:
                extension.extra_compile_args += flags
                extension.extra_link_args += flags
        super().build_extensions()


class BuildProbes(Command):
    """Put the compiled probes in the package for libbpf, and their source beside them for bcc."""

    description = "compile the eBPF probes"
    user_options = ()
    editable_mode = False

    def initialize_options(self) -> None:
        self.build_lib = None

    def finalize_options(self) -> None:
        self.set_undefined_options("build_py", ("build_lib", "build_lib"))

    def run(self) -> None:
        folder = Path("tracer" if self.editable_mode else self.build_lib, "dialtrace/probes/bpf")
        self.copy_tree("bpf", str(folder))
        compile_probes(folder / "probes.o")
        compile_probes(folder / "probes-direct.o", "-DDIRECT_READS")


def compile_probes(output: Path, *defines: str) -> None:
    target = "bpfel" if sys.byteorder == "little" else "bpfeb"
    clang = [sys.executable, "-m", "ziglang", "cc", "-target", f"{target}-freestanding", "-mcpu=v3"]
    flags = ["-O2", "-g", "-Wall", "-Werror", f"-DMACHINE_{platform.machine()}", "-fno-unwind-tables"]
    flags += ["-fno-asynchronous-unwind-tables", f"-ffile-prefix-map={Path.cwd()}=."]
    with tempfile.TemporaryDirectory() as cache:  # the home directory may not be writable
        environment = os.environ | {"ZIG_GLOBAL_CACHE_DIR": cache, "ZIG_LOCAL_CACHE_DIR": cache}
        subprocess.run(
            [*clang, *flags, *defines, "-c", "bpf/probes.c", "-o", output], check=True, env=environment
        )


class Build(build):
    sub_commands = (*build.sub_commands, ("build_probes", None))


class BuildPackage(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:  # for `demo` and `explain`, which in a checkout find them where they are
            self.copy_tree("pcaps", str(Path(self.build_lib, "dialtrace", "pcaps")))
            self.copy_tree("docs/faults", str(Path(self.build_lib, "dialtrace", "pages")))


if __name__ == "__main__":
    setup(
        ext_modules=[CLASSIFIER, tracker("capture"), tracker("probes", "bpf")],
        include_package_data=False,  # the sdist's C sources are of no use in a wheel
        cmdclass={
            "build": Build,
            "build_ext": BuildNative,
            "build_py": BuildPackage,
            "build_probes": BuildProbes,
        },
    )
