"""python -m tests.testbed: what `make cluster`, `cluster-down`, `cluster-shell` and `cluster-break` run."""

import os
import signal
import subprocess
import sys

import click

from tests.lab.tools import LabError
from tests.testbed import api, cluster, images, programs, workloads
from tests.testbed.faults import FAULTS
from tests.testbed.node import CONTROL_PLANE, LAPTOP, NODES


@click.group()
def testbed() -> None:
    """A real Kubernetes cluster in namespaces. Needs root."""
    if os.geteuid() != 0:
        raise LabError("the cluster needs root: run this with sudo.")


def _require_cluster() -> None:
    if not cluster.is_up():
        raise LabError("there is no cluster. `sudo make cluster` starts one.")


@testbed.command()
def prepare() -> None:
    """Fetch the programs and build the images."""
    click.echo("Fetching programs and building images; the first time takes about five minutes.")
    programs.fetch()
    images.prepare()


@testbed.command()
@click.pass_context
def up(context: click.Context) -> None:
    """Start it, with dialtrace's DaemonSet."""
    cluster.refuse_a_second()
    context.invoke(prepare)
    click.echo("Starting the cluster; this takes a minute or two.")
    cluster.assemble()
    cluster.boot()
    workloads.deploy_recorder()
    click.echo(api.kubectl("get", "nodes").stdout)
    click.echo("Next: sudo make cluster-shell, sudo make cluster-break or sudo make cluster-down")


@testbed.command()
def down() -> None:
    """Remove it."""
    cluster.down()


@testbed.command()
@click.argument("node", required=False, type=click.Choice(list(NODES)))
def shell(node: str | None) -> None:
    """Open a shell on a node, or else where kubectl reaches the cluster."""
    _require_cluster()
    os.execvp("nsenter", NODES.get(node, LAPTOP).inside("bash", "--norc"))


@testbed.command("break")
@click.argument("name", required=False, type=click.Choice(list(FAULTS)))
def break_(name: str | None) -> None:
    """Make a fault and trace it in the TUI. Leaving the TUI mends it."""
    if name is None:
        click.echo("sudo make cluster-break FAULT=NAME, with one of:")
        for each in FAULTS.values():
            click.echo(f"  {each.name}\n      {each.story}")
        return
    _require_cluster()
    fault = FAULTS[name]
    (node,) = fault.seen_from
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    click.echo(fault.story)
    try:
        with fault.happening(), fault.provoked(subprocess.DEVNULL):
            kubeconfig = api.kubeconfig_through(next(filter(api.serves, reversed(CONTROL_PLANE))))
            flags = [
                *workloads.NETNS_FLAGS,
                f"--kubeconfig={kubeconfig}",
                f"--node={node.name}",
                *fault.flags,
            ]
            subprocess.run(node.inside("dialtrace", "live", *flags))
            click.echo("Mending the cluster.")
    finally:
        api.await_well()


if __name__ == "__main__":
    try:
        testbed()
    except LabError as error:
        sys.exit(f"error: {error}")
