"""A `kubectl` that is the real one, except for `exec`, which has no kubelet to reach.

It runs the command here instead, with $POD_TMP as the pod's /tmp. Like a process on a node, the
command hears none of this terminal's signals. $CUT_COPIES drops the end of every file copied out.
"""

import os
import subprocess
import sys

arguments = sys.argv[1:]
if "exec" not in arguments:
    os.execv(os.environ["REAL_KUBECTL"], ["kubectl", *arguments])
command = [
    word.replace("/tmp/", os.environ["POD_TMP"] + "/") for word in arguments[arguments.index("--") + 1 :]
]
if os.environ.get("CUT_COPIES") and command[0] == "cat":
    command[:1] = ["head", "-c", "100"]
sys.exit(subprocess.run(command, start_new_session=True).returncode)
