"""Whole scripts through `format_script`: what stays, what is respelled, and what is only warned about."""

from pathlib import Path

import pytest

import relaxscript as rx
from relaxscript.diagnostics import Source
from relaxscript.formatter import tidied
from relaxscript.formatter.tokens import has_same_tokens
from relaxscript.sources import SourceFile

FIXTURES = Path(__file__).parents[1] / "fixtures"
OLD = """\
@R.function(pure=False)
def main(x: R.Tensor((2,), "int8")):
    y = R.call_packed("f", x + x, sinfo_args=R.Tensor((2,), "int8"))
    z = R.call_packed("g", y, sinfo_args=R.Tensor((2,), "int8"))
    return z
"""
VALUED = """\
@R.function
def main(k: R.Prim(value="n")):
    (n,) = (T.int64(),)
    return R.zeros((n, 4), "int8")
"""
HEADER = "# from tvm.script import relax as R\n\n"


def formatted(text):
    text, warnings = tidied(SourceFile(text, "a.rx"))
    return text, [(found.severity, found.line, found.help) for found in warnings]


@pytest.mark.parametrize(
    "path", [FIXTURES / "kept.rx", *FIXTURES.glob("canonical/*.rx")], ids=lambda p: p.name
)
def test_a_tidy_file_stays(path):
    text = path.read_text("utf-8")
    assert rx.format_script(text) == text
    # A blank line at the end keeps the text from being recognised as canonical.
    assert rx.format_script(text + "\n") == text


def test_line_ends_and_the_byte_order_mark_stay():
    new = "\ufeff" + OLD.replace("sinfo_args", "ty_args").replace("\n", "\r\n")
    assert rx.format_script("\ufeff" + OLD.replace("    ", "\t").replace("\n", "\r\n").rstrip()) == new


def test_canonical_is_the_modules_script():
    assert rx.format_script(OLD, canonical=True) == rx.parse(OLD).script()


def test_errors_are_raised():
    with pytest.raises(rx.Error, match=r":5:12: undefined-variable: undefined variable `w`"):
        rx.format_script(OLD.replace("return z", "return w"))


def test_a_protected_line_keeps_its_spelling_and_gets_a_warning():
    text = OLD.replace("\n    z", "  # fmt: skip\n    z")
    new, warnings = formatted(text)
    assert new == text.replace("y, sinfo_args", "y, ty_args")
    assert warnings == [("warning", 3, "it was left alone because of a `# fmt:` comment")]


def test_a_spelling_that_nothing_mends_gets_a_warning():
    text = "from tvm.tir import IndexMap\n\n" + OLD.replace("sinfo_args", "ty_args")
    new, [warning] = tidied(SourceFile(text, "a.rx"))
    assert (new, warning.code, warning.severity, warning.line) == (text, "outdated", "warning", 1)


def test_changes_that_belong_together_are_held_back_together():
    text = """\
@T.prim_func
def f(A: T.Buffer((4,), "int8")):
    B = T.alloc_buffer((4,), "int8")  # fmt: skip
    with T.block("b"):
        B[0] = A[0]
"""
    new, warnings = formatted(text)
    assert new == text
    assert sorted(line for _, line, _ in warnings) == [1, 3, 4]


def test_only_a_dump_has_a_function_printed_again():
    assert "def main(n: T.int64)" in rx.format_script(HEADER + VALUED)
    for text in VALUED, f"{HEADER}WIDTH = 4\n\n{VALUED.replace(', 4)', ', WIDTH)')}":
        new, [(_, _, advice)] = formatted(text)
        assert new == text and "relaxscript upgrade" in advice


def test_no_types_removes_only_what_inference_gives_back():
    text = """\
Row = R.Tensor((2,), "int8")

@R.function
def main(x: Row, flag: R.Tensor((), "bool")):
    a<: Row> = x + x
    loose: R.Tensor = R.negative(a)
    count: T.int32 = 1
    b: R.Tensor(  # why
        (2,), "int8") = a + a
    c: Row = b  # fmt: skip
    if flag:
        d<: Row> = c
    else:
        d<: Row> = c + c
    return d
"""
    typed = text.replace("<", "").replace(">", "")
    assert rx.format_script(typed, types=False) == text.replace("<: Row>", "")


@pytest.mark.parametrize(
    ("new", "same"),
    [
        ("def f(\n  a,\n) -> (b,):  # c\n  if a:\n      x = 1\n  y = (2,)\n", True),
        ("def f(a) -> (b,):\n if a:\n  x=1\n y=(2,)\n", False),
        ("def f(a) -> (b):  # c\n if a:\n  x=1\n y=(2,)\n", False),
        ("def f(a) -> (b,):  # c\n if a:\n  x=1\n y=(2)\n", False),
        ("def f(a) -> (b,):  # c\n if a:\n  x=1\n  y=(2,)\n", False),
    ],
)
def test_the_same_tokens_include_nesting_commas_and_comments(new, same):
    old = "def f(a) -> (b,):  # c\n if a:\n  x=1\n y=(2,)\n"
    assert has_same_tokens(Source(old), Source(new)) is same
