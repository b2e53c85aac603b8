"""What the user gets from several nodes: one joined trace, or else each node's own answer."""

import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dialtrace.cli.console import EXIT_ERROR, say, warn
from dialtrace.cli.outputs import EXIT_CODES
from dialtrace.errors import DialtraceError
from dialtrace.plugin.access import Access
from dialtrace.plugin.arguments import SplitCommand, parse
from dialtrace.plugin.kubectl import Kubectl, KubectlError
from dialtrace.plugin.together import run_together
from dialtrace.text import printable


def ask_each(access: Access, nodes: Sequence[str], arguments: Sequence[str]) -> int:
    results = run_together(access, {node: parse(node, arguments) for node in nodes}, live=False)
    for node, result in results.items():
        lines = map(printable, result.printed.decode(errors="replace").splitlines())
        print(f"== {node}", *lines, sep="\n", flush=True)
    codes = {results[node].exit_code if node in results else EXIT_ERROR for node in nodes}
    return EXIT_CODES["fault"] if EXIT_CODES["fault"] in codes else min(codes - {0}, default=0)


def join(access: Access, nodes: Sequence[str], plan: SplitCommand) -> int:
    folder = Path(tempfile.mkdtemp(prefix="dialtrace-"))
    traces = {node: folder / f"{number}-{node[:200]}.parquet" for number, node in enumerate(nodes)}
    invocations = {
        node: replace(parse(node, plan.on_each_node), output=path) for node, path in traces.items()
    }
    if plan.is_live:
        say("the traces are joined and shown when they end: after --duration, or on Ctrl-C")
    traced = run_together(access, invocations, live=plan.is_live)
    if not traced:
        shutil.rmtree(folder)
        raise DialtraceError("no node gave a trace.")
    exit_code = _show(access.kubectl, plan, [str(traces[node]) for node in traced])
    if exit_code in EXIT_CODES.values():
        shutil.rmtree(folder)
    else:
        warn(f"the nodes' traces are kept in {folder}")
    if missing := [node for node in nodes if node not in traced]:
        warn(f"there is no trace from {', '.join(missing)}, so this is only what the others saw")
        return exit_code or EXIT_CODES["inconclusive"]
    return exit_code


def _show(kubectl: Kubectl, plan: SplitCommand, traces: list[str]) -> int:
    # In a file of no name, which goes with this process: it holds the user's credentials.
    with tempfile.TemporaryFile() as kubeconfig:
        context = list(plan.context)
        if not plan.has_objects:
            try:
                kubectl.run("config", "view", "--minify", "--flatten", stdout=kubeconfig)
                context += ["--kubeconfig", f"/dev/fd/{kubeconfig.fileno()}"]
            except KubectlError as error:
                warn(f"cannot read the kubeconfig, so the cluster's objects are not used: {error}")

        def dialtrace(command: str, *flags: str) -> int:
            kubeconfig.seek(0)
            line = [sys.executable, "-P", "-m", "dialtrace", command, *traces, *context, *flags]
            with subprocess.Popen(line, pass_fds=[kubeconfig.fileno()]) as process:
                try:
                    return process.wait()
                except KeyboardInterrupt:
                    process.send_signal(signal.SIGINT)
                    return process.wait()

        if plan.output:
            if failed := dialtrace("replay", "-o", "none", "-w", str(plan.output)):
                return failed
            say(f"wrote {plan.output}")
        return 0 if plan.shown_as == "none" else dialtrace(plan.command, "-o", plan.shown_as)
