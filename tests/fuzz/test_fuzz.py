import re

from tests.fuzz.run import fuzz


def test_the_seeds_and_every_input_that_once_failed_pass_the_sanitizers(tmp_path):
    done = fuzz(seconds=0, seed=1, failure=tmp_path / "failure.bin", optimisation="-O0")
    assert done.returncode == 0, done.stderr
    assert int(re.search(r"(\d+) edges", done.stdout)[1]) > 1000
