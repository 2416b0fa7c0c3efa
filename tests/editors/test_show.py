import re
import sys
from html import unescape
from types import SimpleNamespace

import pytest

import relaxscript as rx

MODULE = rx.parse('@R.function\ndef f(x: R.Tensor((2,), "float32")):\n    return R.exp(x)  # <script>&\n')
COLOUR = re.compile(r"\x1b\[[\d;]+m")


@pytest.fixture
def show_in_terminal(monkeypatch, capsys):
    def show(**environment):
        monkeypatch.delenv("NO_COLOR", raising=False)
        for name, value in ({"TERM": "xterm"} | environment).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        MODULE.show()
        return capsys.readouterr().out

    return show


def test_a_pipe_gets_plain_text(capsys):
    MODULE.show()
    MODULE["f"].params[0].ty.show()
    assert capsys.readouterr().out == MODULE.script() + 'R.Tensor((2,), "float32")\n'


def test_a_terminal_gets_a_colour_for_each_kind(show_in_terminal):
    shown = show_in_terminal()
    assert COLOUR.sub("", shown) == MODULE.script()
    words = ("R.exp", "R.Tensor", '"float32"', "def")
    assert len({re.search(f"({COLOUR.pattern}){word}", shown)[1] for word in words}) == len(words)


@pytest.mark.parametrize("environment", [{"NO_COLOR": "1"}, {"TERM": "dumb"}])
def test_a_terminal_can_decline_colour(show_in_terminal, environment):
    assert show_in_terminal(**environment) == MODULE.script()


def test_jupyter_gets_html_in_which_text_stays_text(monkeypatch, capsys):
    shown = []
    ipython = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=object()))
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.setitem(
        sys.modules, "IPython.display", SimpleNamespace(display=lambda data, raw: shown.append(data))
    )
    MODULE.show()
    [data] = shown
    assert "<script>" not in data["text/html"]
    assert re.search(r'<span style="color: #\w+">R.exp</span>', data["text/html"])
    assert unescape(re.sub("<[^>]*>", "", data["text/html"])).strip() == MODULE.script().strip()
    assert (data["text/plain"], capsys.readouterr().out) == (MODULE.script(), "")
