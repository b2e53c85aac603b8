import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from dialtrace.cluster import yaml_shortcut
from dialtrace.cluster.saved_text import Unreadable
from dialtrace.cluster.yaml_stream import yaml_documents

WORDS = st.text(st.characters(exclude_categories=["C", "Z"]) | st.sampled_from(" \n-:#'\"0e."), max_size=12)
VALUES = st.recursive(
    WORDS | st.none(), lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner), max_leaves=8
)


def items(text, worthwhile_chars):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(yaml_shortcut, "_WORTHWHILE_CHARS", worthwhile_chars)
        return [body for _, body, within in yaml_documents(iter([text])) if within is not None]


@settings(deadline=None, max_examples=50)
@given(VALUES)
def test_an_item_reads_alike_by_either_parser(value):
    text = yaml.safe_dump({"items": [{"apiVersion": "v1", "spec": value}, "last"]}, allow_unicode=True)
    assert items(text, 0) == items(text, len(text) + 1)


def test_only_whole_plain_items_take_it_and_line_numbers_stay_true():
    text = "items:\n- apiVersion: v1\n  n: 007\n- apiVersion: v1\n  a: &a 1e3\n"
    text += "- apiVersion: v1\n# why\n  b: *a\n- x\n"
    assert yaml_shortcut.Shortcut().applied(text + " " * (1 << 18)).count(yaml_shortcut.TAG) == 1
    assert [list(item.values())[1] for item in items(text, 0)[:3]] == ["007", "1e3", "1e3"]
    with pytest.raises(Unreadable) as error:
        items(text + "- a: b: c\n", 0)
    assert error.value.line == 10
