import re
from collections import Counter

from tests.lab.tools import REPOSITORY


def test_each_class_name_has_one_meaning():
    sources = [path for root in ("tracer", "tui") for path in (REPOSITORY / root).rglob("*.py")]
    names = Counter(name for path in sources for name in re.findall(r"^class (\w+)", path.read_text(), re.M))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []
