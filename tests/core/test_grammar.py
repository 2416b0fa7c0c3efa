import logging

import lark
import pytest

from relaxscript.parser.syntax import tables


def test_the_shipped_tables_are_those_of_the_grammar():
    assert tables.TABLES.read_text("utf-8") == tables.generate(), "run python -m relaxscript.parser"


def test_the_grammar_has_no_conflict(caplog, monkeypatch):
    monkeypatch.setattr(lark.logger, "level", logging.DEBUG)
    lark.logger.setLevel(logging.DEBUG)
    lark.Lark(tables.GRAMMAR.read_text("utf-8"), parser="lalr", start=tables.STARTS, debug=True)
    assert "conflict" not in caplog.text


def test_the_grammar_is_strict():
    pytest.importorskip("interegular", reason="it slows Lark's start, so .ci/run installs it apart")
    parser = lark.Lark(tables.GRAMMAR.read_text("utf-8"), parser="lalr", start=tables.STARTS, strict=True)
    assert parser.parse("y = R.sum(x + 1, axis=[0])\n", "start").children
