"""The episodes of this run."""

import os

from tests.testbed import cluster, faults, life

_SHORT = bool(os.environ.get("SHORT"))

# A cluster that is up already cannot boot again.
LIFE = [each for each in life.LIFE.values() if not (each.name == "first-boot" and cluster.is_up())]
FAULTS = [each for each in faults.FAULTS.values() if each.in_ci or not _SHORT]
