"""The cluster's names and addresses, and where it keeps its files."""

from pathlib import Path

from tests.lab.tools import REPOSITORY

STATE = Path("/var/tmp/dialtrace-testbed")  # all that a running cluster writes; one to a machine
CACHE = REPOSITORY / "build" / "testbed"  # programs and images, kept between clusters
FILES = Path(__file__).with_name("files")

GATEWAY = "192.0.2.1"  # also the nodes' resolver, and where kubectl runs
MASTERS = {"master-0": "192.0.2.10", "master-1": "192.0.2.11", "master-2": "192.0.2.12"}
ADDRESSES = MASTERS | {"worker-0": "192.0.2.20"}
POD_SUBNETS = {name: f"10.244.{number}.0/24" for number, name in enumerate(ADDRESSES)}
POD_RANGE = "10.244.0.0/16"
SERVICE_RANGE = "10.96.0.0/12"
NIC = "eth0"

VIP = "192.0.2.100"
BALANCERS = ("master-0", "master-1")  # in keepalived's order of preference
API_NAME = "api.testbed.example"
