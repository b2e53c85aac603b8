"""HOST:PORT on the command line."""

import re

import click

_LAST_PORT = 65535


def host_and_port(text: str) -> tuple[str, int]:
    """The host is empty for `:PORT`."""
    match = re.fullmatch(r"(?:\[([^\s\[\]]+)\]|([^\s:/@\[\]]*)):([0-9]{1,5})", text.strip())
    if not match or not 0 < int(match[3]) <= _LAST_PORT:
        raise click.BadParameter(
            f"{text!r} is not HOST:PORT. Write it as 192.0.2.10:6443 or [2001:db8::10]:6443."
        )
    return match[1] or match[2], int(match[3])
