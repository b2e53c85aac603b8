import subprocess
import sys

from dialtrace import files

HOLDER = """
import sys
from pathlib import Path
from dialtrace.files import atomic_output, temporary_folder
with atomic_output(Path(sys.argv[1])), temporary_folder("query") as folder:
    (folder / "rows").touch()
    print(flush=True)
    sys.stdin.read()
"""


def test_the_next_run_removes_what_a_killed_one_left_and_nothing_of_a_running_one(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(files, "_LOCKED_WITHIN_S", -1)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path / "running"], **pipes) as running:
        running.stdout.readline()
        (tmp_path / ".notes.0123abcd.tmp").touch()
        kept = set(tmp_path.iterdir())
        with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path / "killed"], **pipes) as killed:
            killed.stdout.readline()
            killed.kill()
        assert len(list(tmp_path.iterdir())) == len(kept) + 2
        files.check_writable(tmp_path / "next")
        assert set(tmp_path.iterdir()) == kept
    assert (tmp_path / "running").exists()
