import json
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.hosts import cell, notebook, relax, stream

import relaxscript as rx
from relaxscript.diagnostics import Span
from relaxscript.sources import SourceFile
from relaxscript.sources.edits import spliced

OLD = "run('é😀')\n" + relax()
# What is replaced, and by what. Each occurs once in OLD. `~` stands for the margin.
EDITS = [
    ("R.exp", "R.abs"),
    ("(x)\n", '(x)  # "\\d"\n~    y = y\n'),
    ("~    y = R.exp(x)\n", ""),
    ("R.exp(x)\n~    return y", "x\n~    z = y\n~    return z"),
    ("~@R.function", "~n = 1\n~@R.function"),
    ("return y\n", "return y\n~done()\n"),
]


def fenced(margin):
    return lambda code: "- item\n\n" + textwrap.indent(f"```py\n{code}```\n", margin) + "\nEnd."


HOSTS = {
    "plain.py": lambda code: code.encode(),
    "windows.py": lambda code: ("\ufeff" + code.replace("\n", "\r\n")).encode(),
    "mac.py": lambda code: code.replace("\n", "\r").encode(),
    "unended.py": lambda code: code.rstrip("\n").encode(),
    "declared.py": lambda code: ("# coding: latin-1\n" + code.replace("😀", "")).encode("latin-1"),
    "list.md": lambda code: fenced("  ")(code).encode(),
    "quote.md": lambda code: fenced("> > ")(code).replace("\n", "\r\n").encode(),
    "jupyter.ipynb": lambda code: notebook(cell("1"), cell(code.rstrip("\n"), stream(OLD))).encode(),
    "ascii.ipynb": lambda code: notebook(cell(code), indent=None, ensure_ascii=True).encode(),
    "windows.ipynb": lambda code: notebook(cell(code), indent="\t").replace("\n", "\r\n").encode(),
    "string.ipynb": lambda code: notebook(cell("") | {"source": code}).encode(),
}


@pytest.mark.parametrize("path", HOSTS)
@pytest.mark.parametrize(("old", "new"), EDITS)
def test_an_edit_changes_nothing_else(path, old, new):
    file = SourceFile(HOSTS[path](OLD), path)
    script = file.scripts[0]
    margin = " " * script.statement.indent
    start = script.source.text.index(old.replace("~", margin))
    edit = Span(script.source, start, start + len(old.replace("~", margin))), new.replace("~", margin)
    assert spliced(file, [edit]) == HOSTS[path](OLD.replace(old.replace("~", ""), new.replace("~", "")))


@pytest.mark.parametrize("path", HOSTS)
def test_no_edits_give_the_same_bytes(path):
    assert spliced(SourceFile(HOSTS[path](OLD), path), []) == HOSTS[path](OLD)


@given(st.lists(st.integers(0, len(OLD) - 1), min_size=4, max_size=4), st.text('a\n"\\é', max_size=4))
def test_any_edits_of_a_cell(places, text):
    file = SourceFile(notebook(cell(OLD), ensure_ascii=True), "n.ipynb")
    source, (a, b, c, d) = file.scripts[0].source, sorted(places)
    edited = json.loads(spliced(file, [(Span(source, c, d), text), (Span(source, a, b), text)]))
    assert "".join(edited["cells"][0]["source"]) == OLD[:a] + text + OLD[b:c] + text + OLD[d:]


def test_mixed_line_ends_are_kept():
    file = SourceFile(OLD.replace("\n", "\r\n", 2).encode(), "t.py")
    assert spliced(file, [(file.scripts[0].span, "def f():")]) == file.content.replace(
        b'main(x: R.Tensor((3,), "float32"))', b"f()"
    )


@pytest.mark.parametrize(
    ("content", "path"), [("[1] got\n" + relax(), "a.log"), (notebook(cell("", stream(OLD))), "n.ipynb")]
)
def test_output_is_never_edited(content, path):
    file = SourceFile(content, path)
    with pytest.raises(rx.Error, match=r":3:1: unwritable-file: this is the output of a program"):
        spliced(file, [(file.scripts[0].span, "")])


def test_overlapping_edits_are_refused():
    file = SourceFile(OLD, "t.py")
    with pytest.raises(ValueError, match="overlap"):
        spliced(file, [(file.scripts[0].span, "a")] * 2)
