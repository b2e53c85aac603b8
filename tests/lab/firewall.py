"""nftables rules that can be taken away again: faults and NAT."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tests.lab.host import Host

_NAT_PRIORITY = {"prerouting": -100, "output": -100, "postrouting": 100}


class Rule:
    """Each lives in a table of its own, so removing one leaves the others alone."""

    def __init__(self, host: "Host", table: str, kind: str, hook: str, rules: Sequence[str]) -> None:
        self._host, self._table = host, f"inet {table}"
        priority = _NAT_PRIORITY[hook] if kind == "nat" else 0
        host.nft(
            f"add table {self._table}\n"
            f"add chain {self._table} rules {{ type {kind} hook {hook} priority {priority}; }}\n"
            + self._additions(rules)
        )

    def replace(self, *rules: str) -> None:
        """Swap the rules in one step, as kube-proxy does."""
        self._host.nft(f"flush chain {self._table} rules\n" + self._additions(rules))

    def remove(self) -> None:
        self._host.nft(f"delete table {self._table}")

    def _additions(self, rules: Sequence[str]) -> str:
        return "\n".join(f"add rule {self._table} rules {rule}" for rule in rules)

    def __enter__(self) -> "Rule":
        return self

    def __exit__(self, *exception) -> None:
        self.remove()
