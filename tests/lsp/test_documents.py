"""Errors as the text changes, positions in any text, formatting, and the command itself."""

import sys

import pytest
from click.testing import CliRunner
from lsprotocol import types

from relaxscript.cli.commands import group
from relaxscript.parser import analyse

GOOD = """\
@R.function
def f(x: R.Tensor((2,), "float32"), w: R.Tensor((3,), "float32")):
    y = R.add(x,x)  # twice
    return y
"""
FORMAT = types.FormattingOptions(4, True)


def test_errors_follow_the_edits(editor):
    assert editor.open(GOOD).diagnostics() == []
    editor.change(GOOD.replace("x,x", "x,w"))
    [error] = editor.diagnostics()
    [expected] = analyse(editor.text).diagnostics
    assert (error.code, error.message) == (expected.code, expected.full_message)
    assert (error.severity, editor.under(error.range)) == (types.DiagnosticSeverity.Error, "R.add(x,w)")
    assert {editor.under(label.location.range) for label in error.related_information} == {"x", "w"}
    for half_typed in ("x,", "x,(", "x,z"):
        editor.change(GOOD.replace("x,x", half_typed))
    assert [error.message for error in editor.diagnostics()] == ["undefined variable `z`"]
    editor.client.text_document_did_close(types.DidCloseTextDocumentParams(editor.document))
    assert editor.diagnostics() == []
    assert editor.ask("hover") is None


def test_a_syntax_error_hides_no_other(editor):
    errors = editor.open(GOOD.replace("    y =", "    z = = 1\n    y =").replace("x,x", "x,u")).diagnostics()
    assert [(error.code, error.range.start.line) for error in errors] == [
        ("syntax", 2),
        ("undefined-variable", 3),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
@pytest.mark.parametrize(("mark", "line_end"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_positions_after_any_text(editors, encoding, mark, line_end):
    text = (
        f'{mark}名 = TypeVar("名")  # 😀 \u2028 \x0c \x85\n@R.function(pure=False)\n'
        "def f(é𠀀: R.Tensor((名,)), x: R.Tensor((名,))):\n"
        '    𠀀 = R.call_packed("😀é", é𠀀, $x, ty_args=R.Tensor)\n    return 𠀀'
    ).replace("\n", line_end)
    editor = editors(encoding).open(text)
    assert editor.under(editor.ask("hover").range) == "x"
    assert editor.offset(editor.ask("definition").range.start) == text.index("x:")
    [hint] = editor.ask("inlayHint", range=types.Range(types.Position(0, 0), types.Position(99, 0)))
    assert editor.offset(hint.position) == text.index(" = R.call")
    editor.change(text.replace("$", "").replace("名 =", "名$ ="))
    [edits] = editor.ask("rename", new_name="n").changes.values()
    assert editor.edited(edits) == editor.text.replace("名", "n")
    editor.change(text.replace("$x", "ü𠀀ü"))
    assert [editor.under(error.range) for error in editor.diagnostics()] == ["ü𠀀ü"]


@pytest.mark.parametrize(("mark", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_formatting(editor, mark, line_end):
    edits = editor.open(mark + GOOD.rstrip().replace("\n", line_end)).ask("formatting", options=FORMAT)
    formatted = editor.edited(edits)
    assert formatted == mark + GOOD.replace("x,x", "x, x").replace("\n", line_end)
    assert not editor.open(formatted).ask("formatting", options=FORMAT)


def test_a_file_with_errors_is_not_formatted(editor):
    assert not editor.open(GOOD.replace("x,x", "x,")).ask("formatting", options=FORMAT)


def test_every_stage_of_typing_gets_answers(editor):
    for end in range(0, len(GOOD) - 10, 5):
        errors = editor.open(GOOD[:end] + "$").diagnostics()
        assert errors and all(editor.offset(error.range.end) <= end for error in errors)
        for request in ("hover", "completion", "signatureHelp", "definition"):
            editor.ask(request)


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    result = CliRunner().invoke(group, ["lsp"])
    assert result.exit_code == 2
    assert 'pip install ".[lsp]"' in result.output
