"""Finding and running the programs that the lab is built from."""

import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
_SEARCH_PATH = os.pathsep.join(
    [str(REPOSITORY / ".tools" / "bin"), os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"]
)

# The kernel sends the parent-death signal when the *thread* that forked ends, so one thread that
# lasts as long as the process does the forking.
_FORKER = ThreadPoolExecutor(max_workers=1, thread_name_prefix="lab-forker")


class LabError(RuntimeError):
    """The lab could not be built as asked."""


class LabUnavailable(LabError):
    """This machine lacks something that the lab needs. A test that meets this is skipped."""


def program(name: str) -> Path:
    """The program from conda-forge's packages in .tools/bin, or else from the system's."""
    found = shutil.which(name, path=_SEARCH_PATH)
    if found is None:
        raise LabUnavailable(f"{name} is not installed: `sudo make test` installs tests/lab/*-packages.txt")
    return Path(found)


def command_line(*command) -> list[str]:
    return [str(program(str(command[0]))), *map(str, command[1:])]


def run(*command, check=True, **options) -> subprocess.CompletedProcess:
    """Run to the end, with the output captured as text."""
    options = {"capture_output": True, "text": True, "timeout": 120, **options}
    done = subprocess.run(command_line(*command), **options)
    if check and done.returncode != 0:
        raise LabError(f"`{shlex.join(map(str, command))}` exited with {done.returncode}: {done.stderr}")
    return done


def spawn(*command, **options) -> subprocess.Popen:
    """Start a program that dies with this process, even if this process is killed outright."""
    line = command_line("setpriv", "--pdeathsig", "KILL", *command_line(*command))
    options = {"stdin": subprocess.DEVNULL, "start_new_session": True, **options}
    return _FORKER.submit(subprocess.Popen, line, **options).result()


def end(process: subprocess.Popen) -> None:
    if process.poll() is None:
        process.terminate()
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
    for pipe in (process.stdout, process.stderr):
        if pipe is not None:
            pipe.close()
