"""What this run includes."""

import os

from tests.testbed import cluster, faults, life

SHORT = bool(os.environ.get("SHORT"))

# A cluster that is up already cannot boot again.
_POSSIBLE = [each for each in life.LIFE.values() if not (each.name == "first-boot" and cluster.is_up())]
LIFE = [each for each in _POSSIBLE if each.in_ci or not SHORT]
FAULTS = [each for each in faults.FAULTS.values() if each.in_ci or not SHORT]
