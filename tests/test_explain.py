import pytest
from click.testing import CliRunner

from dialtrace.cli.main import dialtrace
from dialtrace.manual import fault_pages
from dialtrace.rules.diagnoser import RULE_IDS


def explain(*arguments):
    return CliRunner().invoke(dialtrace, ["explain", *arguments], catch_exceptions=False)


@pytest.mark.parametrize("fault", RULE_IDS)
def test_every_rule_has_a_page_with_no_link_that_leads_nowhere(fault):
    result = explain(fault)
    assert result.exit_code == 0
    assert result.stdout.startswith(f"# {fault}\n")
    assert ".md)" not in result.stdout
    assert len(fault_pages()[fault].sections) > 2


def test_with_no_id_it_lists_each_fault_with_a_sentence_in_80_columns():
    lines = explain().stdout.splitlines()
    assert set(RULE_IDS) <= {line.split()[0] for line in lines if line[:1].strip()}
    assert "A load balancer sends" in next(line for line in lines if line.startswith("lb-hairpin"))
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize(
    ("wanted", "advice"), [("mtu", "Did you mean mtu-black-hole?"), ("../lab", "lists"), ("README", "lists")]
)
def test_an_unknown_id_is_an_error_that_says_what_to_type(wanted, advice):
    result = explain(wanted)
    assert (result.exit_code, result.stdout) == (2, "")
    assert advice in result.stderr
