"""Headless Chromium on a local file, with no network."""

import subprocess
import tempfile

_FLAGS = (
    *("--headless", "--no-sandbox", "--disable-gpu", "--no-first-run", "--hide-scrollbars"),
    *(
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ),
)


def chromium(path, *flags):
    """Returns what it prints."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = ["chromium", *_FLAGS, f"--user-data-dir={profile}", *flags, path.resolve().as_uri()]
        return subprocess.run(command, capture_output=True, check=True, encoding="utf-8", timeout=200).stdout
