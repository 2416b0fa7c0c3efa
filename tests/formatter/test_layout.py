"""Each rule of the layout, as a text before and after. The layout needs only valid syntax."""

import pytest

from relaxscript.formatter.layout import laid_out


def assert_laid_out(before, after):
    assert laid_out(before) == after
    assert laid_out(after) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y=R.add( x,x )", "y = R.add(x, x)"),
        ("y :R.Tensor( (2 ,),'int8' )=x@w", "y: R.Tensor((2,), 'int8') = x @ w"),
        ("y: R.Tensor((2,3)) = f(x, axis=- 1 ,k = 2)", "y: R.Tensor((2, 3)) = f(x, axis=-1, k=2)"),
        ("N=32_000+0xFF*1e-5", "N = 32_000 + 0xFF * 1e-5"),
        ("A[ i ,j ]+=a- -b*~ c", "A[i, j] += a - -b * ~c"),
        ("x=A[ i: i+1 , : , : : 2]", "x = A[i:i + 1, :, ::2]"),
        ("x=A[i  :i+1, i+1 : ]", "x = A[i : i + 1, i + 1 :]"),
        ("x=[lambda i,j :(i,j),{'a' :1}]", "x = [lambda i, j: (i, j), {'a': 1}]"),
        ("x=f( * a,b)*c**2", "x = f(*a, b) * c ** 2"),
        ("x=(a)if not(b)else-c", "x = (a) if not (b) else -c"),
        ("x=f(a) . b [0] ( )", "x = f(a).b[0]()"),
        ("x=1 .real", "x = 1 .real"),
        ("x='a''b'   \t", "x = 'a' 'b'"),
        ("return(x ,)", "return (x,)"),
        ("def f(a:g()=1,b = -2,c:int=3,* d,** e):", "def f(a: g() = 1, b=-2, c: int = 3, *d, **e):"),
        ("x=[-i for i in(1,2)if i is None]", "x = [-i for i in (1, 2) if i is None]"),
        ("return-x", "return -x"),
        ("from a import(b,c  as  d)", "from a import (b, c as d)"),
        ("if a :x=1\nelse :x=2", "if a: x = 1\nelse: x = 2"),
        ("@ R.function( pure = False )", "@R.function(pure=False)"),
        ("x='  #  '#as  typed  ", "x = '  #  '  #as  typed"),
    ],
)
def test_spacing(before, after):
    assert_laid_out(before + "\n", after + "\n")


@pytest.mark.parametrize("unit", ["\t", " ", "  ", " " * 8])
@pytest.mark.parametrize("margin", ["", "\t"])
def test_indentation(unit, margin):
    text = "# top\nif a:\n>if b:\n>># first\n>>x\n>># last\n># next\n>y\nz\n"
    before = "".join(margin + line for line in text.replace(">", unit).splitlines(keepends=True))
    assert_laid_out(before, text.replace(">", "    "))


def test_blank_lines():
    assert_laid_out(
        "\n\n#!x\na\n\n\n\n\nif b:\n\n    c\n  \n\n\n    d\n\f\n\n",
        "#!x\na\n\n\nif b:\n\n    c\n\n    d\n",
    )


def test_definitions_are_set_off_with_their_comments():
    text = "N = 1\n|@m\nclass A:\n    def f():\n        a\n        # end\n|    # g\n    @g\n    def g(): b\n"
    assert_laid_out(text.replace("|", ""), text.replace("|", "\n"))


def test_no_blank_line_parts_a_comment_from_the_line_that_it_silences():
    text = "def f():\n    a\n    # relaxscript: ignore[race]\n@g\ndef g(): b\n"
    assert_laid_out(text, text)


def test_line_breaks_in_brackets_stay():
    assert_laid_out(
        "if a:\n  y=f(  # why\nx, # first\n\n\n      # second\n [[1,0],\n[0,1]],{\n'a':\n-1\n-2},\n   )\n",
        """\
if a:
    y = f(  # why
        x,  # first

        # second
        [[1, 0],
         [0, 1]], {
             'a':
             -1
             - 2},
    )
""",
    )


def test_backslashes():
    assert_laid_out(
        "with a,\\\n b:\n y=f(a, \\\n b)\\\n\n", "with a, \\\n        b:\n    y = f(a,\n          b)\n"
    )


def test_the_inside_of_a_string_stays():
    string = '"""One.  \n\n\n\n\ttwo \\\n  # fmt: off\n  """'
    assert_laid_out(
        f"if a:\n  {string}\n  f({string},(a,\nb))\n",
        f"if a:\n    {string}\n    f({string}, (a,\n        b))\n",
    )


LONG = f"R.Tensor(({'1, ' * 12}2))"


def test_a_long_signature_gets_a_line_for_each_parameter():
    assert_laid_out(
        f"def f[n, m](a: {LONG}, b: {LONG}, c=1, d=2,) -> g(1, 2):\n    x\n",
        f"def f[n, m](\n    a: {LONG},\n    b: {LONG},\n    c=1,\n    d=2,\n) -> g(1, 2):\n    x\n",
    )


@pytest.mark.parametrize(
    "header",
    [
        f"def f(a: {LONG}, b: {LONG}):  # relaxscript: ignore[race]",
        f"# relaxscript: ignore[race]\ndef f(a: {LONG}, b: {LONG}):",
        f"def f() -> g({LONG}, {LONG}):",
        f"def f(a: {LONG},\n      b: {LONG}):",
        f"with f({LONG}, {LONG}):",
    ],
)
def test_other_long_lines_stay(header):
    assert_laid_out(f"{header}\n    x\n", f"{header}\n    x\n")


def test_fmt_off():
    kept = "    #fmt:off\n    b=[1,   2,  \n  3]\n\n\n\n    if  c :\n     d\n    # fmt: on\n"
    assert_laid_out(f"if a:\n    a=1\n{kept}    e=1\n", f"if a:\n    a = 1\n{kept}    e = 1\n")
    assert_laid_out("a=1\n# fmt: off\nb=2\n\n\n", "a = 1\n# fmt: off\nb=2\n\n\n")


def test_fmt_off_in_brackets():
    kept = "  # fmt: off\n  1,   0,\n  # fmt: on\n"
    assert_laid_out(f"a=[\n{kept}2,3]\n", f"a = [\n{kept}    2, 3]\n")


def test_blocks_around_fmt_off_keep_their_indentation():
    kept = "  # fmt: off\n  b=1\n  # fmt: on\n"
    assert_laid_out(f"if a:\n  a=1\n{kept}if c:\n  c\n", f"if a:\n  a = 1\n{kept}if c:\n    c\n")


def test_fmt_skip():
    assert_laid_out(
        "if a:\n  b=[1,\n   2]   # fmt: skip\n  c=1\n", "if a:\n    b=[1,\n   2]   # fmt: skip\n    c = 1\n"
    )
