"""The real haproxy, keepalived, dnsmasq and tinyproxy, on lab hosts."""

import subprocess
import time
from collections.abc import Callable
from textwrap import dedent

from tests.lab.host import Host
from tests.lab.tools import LabError

_START_DEADLINE_S = 30

_HAPROXY_DEFAULTS = """\
global
  nbthread 1
  maxconn 200
defaults
  mode tcp
  retries 0
  timeout connect 3s
  timeout client 1h
  timeout server 1h
"""


def endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def haproxy(host: Host, *lines: str) -> subprocess.Popen:
    """Run haproxy in TCP mode with these lines of configuration, and wait until it listens."""
    configuration = _HAPROXY_DEFAULTS + "\n".join(lines) + "\n"
    return _start(host, ["haproxy", "-db", "-f"], configuration, lambda: _listens(host, "haproxy"))


def dnsmasq(host: Host, *lines: str) -> subprocess.Popen:
    """Run a resolver that knows only what these lines of configuration tell it."""
    # Changing user would cancel the parent-death signal, and --no-daemon keeps the one it has.
    configuration = "\n".join(["no-resolv", "no-hosts", *lines, ""])
    return _start(host, ["dnsmasq", "--no-daemon", "-C"], configuration, lambda: _listens(host, "dnsmasq"))


def tinyproxy(host: Host, port: int, *lines: str) -> subprocess.Popen:
    """Run a forward proxy for CONNECT."""
    everywhere = "::" if ":" in host.address else "0.0.0.0"
    configuration = "\n".join([f"Port {port}", f"Listen {everywhere}", "Timeout 600", *lines, ""])
    return _start(host, ["tinyproxy", "-d", "-c"], configuration, lambda: _listens(host, "tinyproxy"))


def keepalived(host: Host, vip: str, *, priority: int = 100, announce_s: int = 0) -> subprocess.Popen:
    """Stand for the VIP by VRRP. `announce_s` makes the holder repeat its gratuitous ARP or NA."""
    held_as = f"{vip}/128" if ":" in vip else f"{vip}/32 label vip"
    configuration = dedent(f"""\
        vrrp_instance vip {{
          version 3
          interface {host.nic}
          virtual_router_id 51
          priority {priority}
          advert_int 1
          garp_master_repeat 2
          garp_master_refresh {announce_s}
          virtual_ipaddress {{
            {held_as}
          }}
        }}
        """)
    parent, child = (host.lab.directory / f"{host.name}-{part}.pid" for part in ("keepalived", "vrrp"))
    command = [
        "keepalived",
        "--dont-fork",
        "--log-console",
        "--no-syslog",
        "--vrrp",
        "-p",
        parent,
        "-r",
        child,
        "-f",
    ]
    return _start(host, command, configuration, child.exists)


def holds(host: Host, vip: str) -> bool:
    return f" {vip}/" in host.run("ip", "address").stdout


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + _START_DEADLINE_S
    while not condition():
        if time.monotonic() > deadline:
            raise LabError(f"gave up waiting for {what}")
        time.sleep(0.25)


def _listens(host: Host, program: str) -> bool:
    return program in host.run("ss", "-ltnp").stdout


def _start(host: Host, command: list, configuration: str, ready: Callable[[], bool]) -> subprocess.Popen:
    """The command ends with the option that names a configuration file."""
    path = host.lab.directory / f"{host.name}-{command[0]}.conf"
    path.write_text(configuration)
    log = path.with_suffix(".log")
    with log.open("w") as output:
        process = host.spawn(*command, path, stdout=output, stderr=output)
    wait_until(lambda: process.poll() is not None or ready(), f"{command[0]} on {host.name}")
    if process.poll() is not None:
        raise LabError(f"{command[0]} did not start on {host.name}: {log.read_text()}")
    return process
