import json

from dialtrace.flows.schema import SCHEMA
from dialtrace.report.rows import json_lines
from tests.rows import T0, flow, table


def parsed(*rows):
    text = "".join(json_lines(table(rows)))
    assert text.isascii()
    return [json.loads(line) for line in text.splitlines()]


def test_each_row_is_a_line_with_every_column_and_null_for_unknown():
    first, second = parsed(flow(start_time=T0 + 5, one_way=True), flow(connect_us=None))
    assert list(first) == SCHEMA.names
    assert (first["start_time"], first["connect_us"], first["one_way"]) == (
        "2026-09-21T14:13:20.000005Z",
        300,
        True,
    )
    assert (second["connect_us"], second["one_way"], second["sni"]) == (None, None, None)


def test_any_text_comes_back_as_it_was():
    names = ['a"b', "c\\d", "\x1b[31m\n", "naïve\u202e", None, "plain"]
    assert [row["sni"] for row in parsed(*(flow(sni=name) for name in names))] == names


def test_sightings_are_a_list_of_objects():
    [row] = parsed(flow(sightings=[{"node": "worker-0", "start_time": T0}]))
    assert (row["sightings"][0]["node"], row["sightings"][0]["start_time"]) == (
        "worker-0",
        "2026-09-21T14:13:20.000000Z",
    )
