import pytest


@pytest.fixture(autouse=True)
def a_colour_utf8_terminal(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr("locale.getencoding", lambda: "UTF-8")
