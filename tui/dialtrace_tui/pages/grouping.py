"""Folds the clients or the servers of a map into as many rows or columns as there is room for."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from dialtrace_tui.pages.listing import natural

OTHER_GROUP = "other"
_STANDOUTS = 3  # of a group too large to show whole; when more fail, their sum says as much


@dataclass(eq=False)
class Member:
    """One client address, or one server address and port."""

    group: str
    label: str
    address: str
    name: str | None
    culprit: bool = False
    paths: list[int] = field(default_factory=list)
    faults: int = 0
    failed: int = 0
    attempts: int = 0

    @property
    def badness(self) -> tuple[bool, float, float]:
        """By shares: a node that nobody reaches outranks the many that one client cannot."""
        return self.culprit, self.faults / len(self.paths), self.failed / self.attempts


@dataclass(frozen=True, eq=False)
class Band:
    """One row or column."""

    group: str
    members: Sequence[Member]
    remainder: bool = False  # some of its group are shown apart

    @property
    def label(self) -> str:
        if len(self.members) == 1:
            return self.members[0].label
        return f"{len(self.members):,} others" if self.remainder else f"all {len(self.members):,}"


def fold(members: Sequence[Member], slots: int, order: Sequence[str]) -> list[Band]:
    """At most `slots` bands. The worst members stand apart first; then small groups open up."""
    worst = [
        member for member in sorted(members, key=lambda m: m.badness, reverse=True) if any(member.badness)
    ]
    # Groups give way to keep room for the worst members of larger ones, unless they are failing too.
    sizes = Counter(member.group for member in members)
    reserved = 0 if len(members) <= slots else min(sum(sizes[m.group] > 1 for m in worst), 2, slots // 2)
    groups = _groups(members, max(slots - reserved, min(slots - 1, len({m.group for m in worst}) + 1)))
    group_of = {member: name for name, group in groups.items() for member in group}
    apart: dict[str, list[Member]] = {name: [] for name in groups}
    spare = slots - len(groups)

    def hidden(name: str) -> int:
        return len(groups[name]) - len(apart[name]) - 1

    for member in worst:
        name = group_of[member]
        if spare and hidden(name) and (member.culprit or len(apart[name]) < _STANDOUTS):
            apart[name].append(member)
            spare -= 1
    whole = set()
    for name in sorted(groups, key=lambda name: (not apart[name], hidden(name))):
        if hidden(name) <= spare:
            whole.add(name)
            spare -= hidden(name)
    bands = []
    for name in sorted(groups, key=lambda name: (_rank(name, order), natural(name))):
        alone = sorted(groups[name] if name in whole else apart[name], key=lambda m: natural(m.label))
        bands += [Band(name, [member]) for member in alone]
        if name not in whole:
            bands.append(Band(name, [member for member in groups[name] if member not in alone], bool(alone)))
    return bands


def _groups(members: Sequence[Member], most: int) -> dict[str, list[Member]]:
    groups: dict[str, list[Member]] = defaultdict(list)
    for member in members:
        groups[member.group].append(member)
    if len(groups) > most:
        named = [name for name in groups if name != OTHER_GROUP]
        named.sort(key=lambda name: max((*m.badness, m.attempts) for m in groups[name]), reverse=True)
        for name in named[most - 1 :]:
            groups[OTHER_GROUP] += groups.pop(name)
    return groups


def _rank(group: str, order: Sequence[str]) -> int:
    known = next((index for index, title in enumerate(order) if group.startswith(title)), len(order))
    return known + (group == OTHER_GROUP)
