import hashlib
import subprocess
import tarfile
import zipfile

import yaml

from deploy.krew.pack import pack


def wheel_that_prints_its_arguments(folder):
    path = folder / "dialtrace-1.2.3-py3-none-linux_aarch64.whl"
    about = "dialtrace-1.2.3.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("echo.py", "import sys\ndef main(): print(sys.argv[1:])")
        wheel.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: dialtrace\nVersion: 1.2.3\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{about}/entry_points.txt", "[console_scripts]\nkubectl-dialtrace = echo:main\n")
        wheel.writestr(f"{about}/RECORD", "")
    return path


def test_the_manifest_names_an_archive_whose_program_runs_through_a_link(tmp_path):
    wheel = wheel_that_prints_its_arguments(tmp_path)
    spec = yaml.safe_load(pack(wheel, "https://files.example/v1/").read_text())["spec"]
    (platform,) = spec["platforms"]
    archive = tmp_path / platform["uri"].removeprefix("https://files.example/v1/")
    assert (spec["version"], platform["selector"]["matchLabels"]["arch"]) == ("v1.2.3", "arm64")
    assert platform["sha256"] == hashlib.sha256(archive.read_bytes()).hexdigest()

    store = tmp_path / "store"
    with tarfile.open(archive) as packed:
        packed.extractall(store, filter="data")
    (store / wheel.name).rename(store / "dialtrace-1.2.3-py3-none-any.whl")  # for this machine's pip
    (tmp_path / "link").symlink_to(store / platform["bin"])
    done = subprocess.run([tmp_path / "link", "a b", "--"], capture_output=True, text=True, check=True)
    assert done.stdout == "['a b', '--']\n"
