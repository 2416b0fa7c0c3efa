"""relax.lark is the definition: stock Lark accepts the texts that our parser accepts, and no others."""

import random
from functools import cache

import lark
import pytest
from hypothesis import given
from lark.indenter import PythonIndenter
from support import fuzzing
from support.properties import LONG, PROGRAMS, examples

from relaxscript.diagnostics import Source
from relaxscript.parser.syntax import tables
from relaxscript.parser.syntax.lalr import parse_file


@cache
def stock_lark(**options):
    """As docs/architecture.md gives it."""
    return lark.Lark(tables.GRAMMAR.read_text("utf-8"), parser="lalr", postlex=PythonIndenter(), **options)


def stock_accepts(text, **options):
    try:
        stock_lark(**options).parse(f"\n{text.expandtabs()}\n")
    except lark.LarkError:
        return False
    return True


def syntax_errors(text, with_phrases=True):
    errors = []
    parse_file(Source(text + "\n"), errors, with_phrases)
    return [str(error) for error in errors]


def accepted(text):
    """Whether the text is valid syntax, on which both of Lark's lexers must agree with ours."""
    errors = syntax_errors(text)
    assert errors == syntax_errors(text, with_phrases=False), text
    assert stock_accepts(text) == stock_accepts(text, lexer="basic") == (not errors), text
    return not errors


@pytest.mark.parametrize("path", sorted(fuzzing.ROOT.glob("examples/*.rx")), ids=lambda path: path.name)
def test_stock_lark_reads_the_examples_as_they_are(path):
    text = path.read_text("utf-8")
    assert stock_lark().parse(text).children
    assert accepted(text)


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "# only a comment",
            "passed = 1",
            "order = android + nothing",
            "iffy = R.assert_op(T.if_then_else)",
        ),
        *(
            "in\u0301 = 1",
            "x = 1if y else.5",
            'x = a or"b"',
            "x <<= a<-b**-c",
            "x = 1 + \\\n  2",
            "x = 1\n\\",
        ),
        *("    @f\n    def g():\n        pass", "if x:\n\ty\n  \tz\n        w", "\f\nx = (1,\n# note\n2)"),
        # Each of these looks like a phrase, in a place where the grammar takes none.
        *("class M(a, b=1): pass", "class R.Tensor(x): pass", "def T.int64(x): pass", "x = (a, b=1)"),
        *("def f(x, *a, b=1, **c): pass", "def f(*, b): pass", "a, *b = f(**c)", "x = f'{a}' Rf'b'"),
        *("x = [i for i, j in a if i is not None]", "is = a is None", "x = a ** -b"),
        *("if x: R.Tensor(a) = 1", "f(x).R.Tensor(1)", 'R.Tensor("""a")""")'),
    ],
)
def test_both_accept(text):
    assert accepted(text)


@pytest.mark.parametrize(
    "text",
    [
        *("class M(R.Tensor(1 2 $ ?)): pass", "x: R.Tensor(1 2) = y", "f(x, a=$)", "f(x, 1=2)", "f(x, if=2)"),
        *("x = T.int64([)", "x = R.Tuple(R.Tensor(,))", "1 if 1 else T.int64(?)", "def f(x, a=): pass"),
        *("x = if", "x = a ifb else c", "for i inrange(3): pass", "x = a orb", "lambda = 1", "x = in.y"),
        *("    x\ny", "x\n    y", "if x:\n    y\n  z", "if x:", "x = (1", "x = 1)", "x **= 2", "x; y"),
    ],
)
def test_both_refuse(text):
    assert not accepted(text)


def test_both_agree_on_fixtures_and_their_mutations():
    chance, seeds = random.Random(0), fuzzing.seeds()
    texts = [fuzzing.mutate(*chance.sample(seeds, 2), chance) for _ in range(150 * (LONG or 1))]
    assert {accepted(text) for text in seeds + texts} == {True, False}


@given(PROGRAMS)
@examples(10)
def test_both_accept_generated_programs(program):
    assert accepted(program.text)


_PIECES = [
    *(
        "x",
        "x",
        "R.Tensor(",
        "T.int64(",
        ": R.Tensor(x) =",
        ", a=",
        "f(",
        "1",
        ".5",
        '"s"',
        "r",
        "#",
        "\\\n",
        "$",
    ),
    *(
        "(",
        ")",
        ")",
        ")",
        "[",
        "]",
        "{",
        "}",
        ",",
        ":",
        ".",
        "=",
        "*",
        "-",
        ">",
        "<",
        "/",
        "@",
        "~",
        '"',
        " ",
        " ",
    ),
    *(
        "\n",
        "\n",
        "\n  ",
        "\n\t",
        ":\n  ",
        "if",
        "else",
        "in",
        "or",
        "not",
        "pass",
        "lambda",
        "return",
        "class ",
    ),
]


def test_both_agree_on_short_runs_of_tokens():
    chance = random.Random(0)
    texts = ("".join(chance.choices(_PIECES, k=chance.randint(1, 7))) for _ in range(4000 * (LONG or 1)))
    assert {accepted(text) for text in texts} == {True, False}
