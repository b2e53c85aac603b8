"""Fuzz the native decoder and tracker under ASan and UBSan: `python -m tests.fuzz.run [SECONDS]`.

An input that fails is saved in tests/fuzz/failures/, where test_fuzz.py runs it from then on.
"""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.fuzz.seeds import seeds

HERE = Path(__file__).parent
FAILURES = HERE / "failures"
NATIVE = [HERE.parents[1] / "tracer/dialtrace" / name for name in ("capture/native", "wire", "flows/native")]
DEFAULT_SECONDS = 600


def build(folder: Path, optimisation: str) -> None:
    compiler = [os.environ.get("CC", "cc"), "-std=gnu11", "-g", optimisation, "-DFUZZING"]
    compiler += [f"-I{native}" for native in NATIVE]
    sanitizers = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    sources = [path for native in NATIVE for path in native.glob("*.c") if path.name != "module.c"]
    subprocess.run([*compiler, "-c", HERE / "driver.c", "-o", folder / "driver.o"], check=True)
    traced = [*sanitizers, "-fsanitize-coverage=trace-pc", HERE / "harness.c", *sources]
    subprocess.run([*compiler, *traced, folder / "driver.o", "-o", folder / "fuzzer"], check=True)


def fuzz(seconds: int, seed: int, failure: Path, optimisation: str = "-O1") -> subprocess.CompletedProcess:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build(folder, optimisation)
        for index, data in enumerate(seeds()):
            (folder / f"{index}.seed").write_bytes(data)
        inputs = [*sorted(FAILURES.glob("*.bin")), *sorted(folder.glob("*.seed"))]
        command = [folder / "fuzzer", str(seconds), str(seed), failure, *inputs]
        # UBSan has a runtime of its own in gcc, which calls no death callback.
        options = {"UBSAN_OPTIONS": "abort_on_error=1:print_stacktrace=1"}
        return subprocess.run(command, env=os.environ | options, text=True, capture_output=True)


if __name__ == "__main__":
    seconds, seed = int(sys.argv[1]) if sys.argv[1:] else DEFAULT_SECONDS, random.randrange(2**31)
    print(f"fuzzing for {seconds} s with the seed {seed}", flush=True)
    FAILURES.mkdir(exist_ok=True)
    done = fuzz(seconds, seed, FAILURES / f"{seed}.bin")
    print(done.stdout + done.stderr, end="")
    sys.exit(done.returncode)
