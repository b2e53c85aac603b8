import subprocess
import sys

from tests.lab.tools import REPOSITORY

NEEDS_A_MISSING_PROGRAM = """
import pytest
from tests.lab.tools import program

@pytest.fixture(scope="module")
def server():
    return program("absent-server")

def test_in_its_fixture(server):
    pass

def test_in_its_body():
    program("absent-client")
"""


def test_a_missing_program_skips_the_test_and_is_named(tmp_path):
    test = tmp_path / "test_needy.py"
    test.write_text(NEEDS_A_MISSING_PROGRAM)
    command = [sys.executable, "-m", "pytest", "-rs", "-p", "tests.lab.fixtures", "-c", "/dev/null"]
    done = subprocess.run(
        [*command, "--rootdir", tmp_path, test], cwd=REPOSITORY, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
    assert "2 skipped" in done.stdout
    assert "absent-server is not installed" in done.stdout
    assert "absent-client is not installed" in done.stdout
