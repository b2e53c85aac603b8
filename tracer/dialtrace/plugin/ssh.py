"""The way onto a node that the cluster cannot take us to."""

import shlex

from dialtrace.plugin.arguments import Invocation


def over_ssh(node: str, image: str | None, invocation: Invocation) -> str:
    """By the node's name: the address that its Node object reports may be the fault."""
    # Quoted twice, since ssh has the far shell read the words again.
    typed = [shlex.quote(shlex.quote(word)) for word in invocation.writing_to("/var/tmp/trace.parquet")]
    podman = "podman run --rm -it --privileged --network host --pid host -v /:/host:ro -v /var/tmp:/var/tmp"
    login = f"ssh -t {shlex.quote(node)} sudo"
    return (
        f"To run it over SSH (on OpenShift, as core@):\n"
        f"  {login} {podman} {shlex.quote(image or 'IMAGE')} {' '.join(typed)}\n"
        f"or, where dialtrace is installed on the node:\n"
        f"  {login} dialtrace {' '.join(word.replace('/host/', '/', 1) for word in typed)}"
    )
