"""The `kubectl-dialtrace` executable, which both kubectl and oc find on PATH."""

import shlex
import signal
import sys
from typing import Any

import click

from dialtrace.cli.console import EXIT_ERROR, warn
from dialtrace.cli.options import DURATION
from dialtrace.errors import DialtraceError
from dialtrace.plugin.arguments import Invocation, parse
from dialtrace.plugin.kubectl import Kubectl, KubectlError
from dialtrace.plugin.pod import SERVICE_ACCOUNT
from dialtrace.plugin.session import Session, UnreachableError

NAMESPACE = "dialtrace"  # the one that deploy/ makes


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("node")
@click.argument("arguments", nargs=-1, metavar="[-- ARGS]")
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
@click.option(
    "--timeout", type=DURATION, default="2m", help="How long the pod may take to start. Default: 2m."
)
@click.version_option(package_name="dialtrace", prog_name="kubectl-dialtrace")
def command(node: str, arguments: tuple[str, ...], image: str | None, **flags: Any) -> None:
    """Run dialtrace on NODE in a privileged pod, and delete the pod afterwards.

    ARGS are the flags of `dialtrace live`, or another dialtrace command with its own.
    A file named by -w is brought back to this machine.

    \b
      kubectl dialtrace master-0
      kubectl dialtrace master-0 -- --duration 60s -w master-0.parquet
      kubectl dialtrace worker-3 -- check
    """
    node = node.removeprefix("node/").removeprefix("nodes/")
    try:
        sys.exit(_visit(node, parse(node, arguments), image, **flags))
    except DialtraceError as error:
        warn(str(error), label="error")
        sys.exit(EXIT_ERROR)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _visit(
    node: str,
    invocation: Invocation,
    image: str | None,
    *,
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
    timeout: float,
) -> int:
    kubectl = Kubectl.find(kubeconfig, context)
    try:
        _check_node(kubectl, node)
        ours = kubectl.within(namespace or NAMESPACE)
        with_account = ours.get_if_allowed("serviceaccount", SERVICE_ACCOUNT) is not None
        image = image or _recorder_image(ours)
        if not with_account:
            warn(
                "no dialtrace service account, so no cluster names. `kubectl apply -k deploy/access` adds it."
            )
        with Session(ours if with_account or namespace else kubectl, node) as session:
            session.start(image, with_account=with_account, timeout_s=timeout)
            return session.run(invocation)
    except (KubectlError, UnreachableError) as error:
        raise DialtraceError(f"{error}\n{_over_ssh(node, image, invocation)}") from None


def _check_node(kubectl: Kubectl, node: str) -> None:
    found = kubectl.get("node", node)
    if found is None:
        raise DialtraceError(f"there is no node '{node}'. `{kubectl.argv[0]} get nodes` lists them.")
    if found["metadata"].get("labels", {}).get("kubernetes.io/os", "linux") != "linux":
        raise DialtraceError(f"{node} does not run Linux. Trace the other end: a control-plane node.")


def _recorder_image(kubectl: Kubectl) -> str:
    recorder = kubectl.get_if_allowed("daemonset", "dialtrace")
    if recorder is None:
        raise DialtraceError(
            "no image: give --image or set DIALTRACE_IMAGE. None is published; "
            "docs/deploy.md shows how to build one and push it to your registry."
        )
    return str(recorder["spec"]["template"]["spec"]["containers"][0]["image"])


def _over_ssh(node: str, image: str | None, invocation: Invocation) -> str:
    """By the node's name: the address that its Node object reports may be the fault."""
    # Quoted twice, since ssh has the far shell read the words again.
    typed = [shlex.quote(shlex.quote(word)) for word in invocation.writing_to("/var/tmp/trace.parquet")]
    podman = "podman run --rm -it --privileged --network host --pid host -v /:/host:ro -v /var/tmp:/var/tmp"
    login = f"ssh -t {shlex.quote(node)} sudo"
    return (
        f"To run it over SSH (on OpenShift, as core@):\n"
        f"  {login} {podman} {shlex.quote(image or 'IMAGE')} {' '.join(typed)}\n"
        f"or, where dialtrace is installed on the node:\n"
        f"  {login} dialtrace {' '.join(typed)}"
    )


def main() -> None:
    # A closed terminal or a kill must delete the pod, just as Ctrl-C does.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    command(prog_name="kubectl dialtrace")
