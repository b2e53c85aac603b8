"""The `kubectl-dialtrace` executable, which both kubectl and oc find on PATH."""

import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

import click

from dialtrace.cli.console import EXIT_ERROR, warn
from dialtrace.cli.main import COMMANDS
from dialtrace.cli.options import DURATION
from dialtrace.errors import DialtraceError
from dialtrace.plugin import several
from dialtrace.plugin.access import Access, chosen_nodes
from dialtrace.plugin.arguments import parse, plan_join
from dialtrace.plugin.kubectl import Kubectl, KubectlError
from dialtrace.plugin.session import Session, UnreachableError
from dialtrace.plugin.ssh import over_ssh

MAX_NODES = 50  # each takes a privileged pod and a kubectl process


class _NodesThenArguments(click.Command):
    """click drops the `--`, which is all that tells the nodes from what follows them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        words = ctx.params["nodes"]
        # The `--` may be left out before a command's name.
        first = 0 if ctx.params["selector"] else 1
        count = next((at for at, word in enumerate(words) if at >= first and word in COMMANDS), len(words))
        ctx.params |= {"nodes": words[:count], "arguments": (*words[count:], *args[end + 1 :])}
        return rest


@click.command(cls=_NodesThenArguments, context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("nodes", nargs=-1, metavar="NODE... [-- ARGS]")
@click.option("-l", "--selector", metavar="SELECTOR", help="The nodes with these labels.")
@click.option("--recorded", is_flag=True, help="Fetch the DaemonSet's recordings instead of tracing.")
@click.option(
    "--image",
    metavar="IMAGE",
    envvar="DIALTRACE_IMAGE",
    help="Default: $DIALTRACE_IMAGE, or the image of the dialtrace DaemonSet.",
)
@click.option(
    "-n", "--namespace", metavar="NAME", help="Default: dialtrace if it is set up, else the current."
)
@click.option("--kubeconfig", metavar="FILE", help="Passed to kubectl.")
@click.option("--context", metavar="NAME", help="Passed to kubectl.")
@click.option("--timeout", type=DURATION, default="2m", help="How long a pod may take to start. Default: 2m.")
@click.version_option(package_name="dialtrace", prog_name="kubectl-dialtrace")
def command(nodes: tuple[str, ...], selector: str | None, **flags: Any) -> None:
    """Run dialtrace on nodes in privileged pods, and delete the pods afterwards.

    ARGS are the flags of `dialtrace live`, or another dialtrace command with its own.
    A file named by -w is brought back to this machine. Several nodes are traced at
    once, and their traces are joined here into one TUI or one verdict.

    \b
      kubectl dialtrace master-0
      kubectl dialtrace master-0 worker-3 -- --duration 60s -w both.parquet
      kubectl dialtrace -l node-role.kubernetes.io/control-plane --recorded -- --since 8h
      kubectl dialtrace worker-3 -- check
    """
    if not nodes and not selector:
        raise click.UsageError("name a node, or give -l SELECTOR.")
    names = dict.fromkeys(node.removeprefix("node/").removeprefix("nodes/") for node in nodes)
    try:
        sys.exit(_run(list(names), selector or None, **flags))
    except DialtraceError as error:
        warn(str(error), label="error")
        sys.exit(EXIT_ERROR)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _run(
    names: list[str],
    selector: str | None,
    *,
    arguments: Sequence[str],
    recorded: bool,
    image: str | None,
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
    timeout: float,
) -> int:
    alone = len(names) == 1 and selector is None and not recorded
    on_terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    plan = None if alone else plan_join(arguments, recorded=recorded, on_terminal=on_terminal)
    first = next(iter(names), "NODE")
    invocation = parse(first, plan.on_each_node if plan else arguments)
    kubectl = Kubectl.find(kubeconfig, context)
    try:
        nodes = chosen_nodes(kubectl, names, selector)
        if len(nodes) > MAX_NODES:
            raise DialtraceError(
                f"that is {len(nodes):,} nodes, and at most {MAX_NODES} are visited at once. "
                "Narrow the selector, or have the DaemonSet upload its recordings."
            )
        access = Access.find(kubectl, namespace, image, timeout)
        image = access.image
        if not alone:
            return several.join(access, nodes, plan) if plan else several.ask_each(access, nodes, arguments)
        with Session(access.kubectl, first) as session:
            session.start(image, with_account=access.with_account, timeout_s=timeout)
            return session.run(invocation)
    except (KubectlError, UnreachableError) as error:
        raise DialtraceError(f"{error}\n{over_ssh(first, image, invocation)}") from None


def main() -> None:
    # A closed terminal or a kill must delete the pods, just as Ctrl-C does.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    command(prog_name="kubectl dialtrace")
