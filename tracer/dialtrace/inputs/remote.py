"""Which objects an s3:// argument means."""

import re
from fnmatch import fnmatchcase

from dialtrace.errors import DialtraceError
from dialtrace.store.locations import list_files


def objects_at(address: str) -> list[tuple[str, bool]]:
    """Each Parquet object at a key, under a prefix or matching a glob, and whether it was named itself."""
    fixed = re.split(r"[*?[]", address, maxsplit=1)[0]
    prefix = address if fixed == address else fixed.rpartition("/")[0]
    locations = [location for location, _ in list_files(prefix)]
    if address in locations:
        return [(address, True)]
    if fixed != address:
        patterns = (address, address.rstrip("/") + "/*")
        locations = [at for at in locations if any(fnmatchcase(at, pattern) for pattern in patterns)]
    if found := [(location, False) for location in locations if location.endswith(".parquet")]:
        return found
    raise DialtraceError(f"{address} holds no Parquet file or segment. Check the bucket and the prefix.")
