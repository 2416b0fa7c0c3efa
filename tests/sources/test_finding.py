import html
import textwrap
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.hosts import IMPORTS, TESTS, cell, module, notebook, relax, stream

import relaxscript as rx
from relaxscript.sources import SourceFile
from relaxscript.testing.checking import check_file

TYPO = "R.exp(typo)"


def names(content, path="t.py"):
    return [script.name for script in SourceFile(content, path).scripts]


def problems(content, path="t.py"):
    found = check_file(
        SourceFile(content.encode() if isinstance(content, str) else content, path)
    ).diagnostics
    return [f"{each.span!r} {each.code}" for each in found]


def test_scripts_are_named_by_the_functions_and_classes_around_them():
    text = f"class TestIt:\n  async def test(self):\n    if x:\n      with a as b:\n{relax('f', indent=8)}"
    assert names(TESTS + text) == [
        "test_double::Before", "test_double::Expected", "test_exp::Expected", "TestIt::test::f",
    ]  # fmt: skip
    assert problems(TESTS + text) == []


def test_namesakes_are_numbered():
    file = SourceFile(module() + module(value="R.abs(x)"), "t.py")
    assert [script.name for script in file.scripts] == ["Module#1", "Module#2"]
    assert "R.abs" in file.load("Module#2").module.script()
    with pytest.raises(rx.Error, match="2 scripts called `Module`: Module#1, Module#2"):
        file.load("Module")


@pytest.mark.parametrize(
    "python",
    [
        "def generic[T](x: T) -> T: return x\ntype Alias = int\n",
        'print(f"{d["("]}")\n',
        "x = foo(1,\n",
        "x = ) + ]\n",
        "print 'it's old'\n",
        'text = """\n@R.function\ndef quoted(:\n"""\n',
        "# @R.function\nx = (a\n@function_of(b)\n)\n",
        "x = 1 + \\\n2\npattern = '\\d'\n",
        "@tf.function\ndef other(x):\n    yield x\n",
    ],
)
def test_the_python_around_a_script_neither_hides_it_nor_is_an_error(python):
    line = python.count("\n") + 3
    with warnings.catch_warnings(action="error"):
        assert problems(python + relax(value=TYPO) + python + "main()\n") == [
            f"t.py:{line}:15 undefined-variable"
        ]


@pytest.mark.parametrize("value", ["R.exp(x", "R.exp(x))", "x ?", '"open'])
def test_a_broken_script_does_not_spoil_its_neighbours(value):
    found = problems(f"run()\n{module('A', value)}print(1)\n{module('B')}{module('C', TYPO)}")
    assert [each.split(":")[1] for each in found] == ["6", "19"]


def test_a_decorator_without_its_definition_is_reported():
    assert [each.split(":")[1] for each in problems("run()\n@R.function\nx = 1\n")] == ["2"]


def test_an_open_string_that_may_hide_scripts_is_a_warning():
    assert problems(f'x = """\n{relax()}') == ["t.py:1:5 not-searched"]


@pytest.mark.parametrize(
    ("imports", "dialect", "decorator"),
    [
        ("from tvm.script import relax as Rx", "Rx", "Rx.function"),
        ("from tvm.script.parser import (\n  ir,\n  relax as Q,  # why\n)", "Q", "Q.function"),
        ("import tvm.script.relax as Q", "Q", "Q.function"),
        ("from tvm import script as S", "S.relax", "S.relax.function"),
        ("import tvm as t", "t.script.relax", "t.script.relax.function"),
        ("from bitblas.tvm.script import relax as Q", "Q", "Q.function"),
        ("try:\n    from tvm.script import relax as Q\nexcept ImportError:\n    pass", "Q", "Q.function"),
        ("import tvm\nQ = tvm.script.relax", "Q", "Q.function"),
        ("from tvm.script.relax import function as fn", "R", "fn"),
    ],
)
def test_import_aliases_are_followed(imports, dialect, decorator):
    text = relax(decorator="DECORATOR").replace("R.", f"{dialect}.").replace("DECORATOR", decorator)
    (script,) = SourceFile(f"{imports}\n{text}run()\n", "t.py").scripts
    assert rx.structural_equal(script.load(), rx.parse(relax()))


def test_other_decorators_above_a_script_are_python():
    assert problems(f"class A:\n    @staticmethod\n{relax(value=TYPO, indent=4)}") == [
        "t.py:5:19 undefined-variable"
    ]


KERNEL = '@T.prim_func\ndef k(A: T.Buffer((4,), "float32")):\n    with T.Kernel(1) as b:\n        A[0] = 0\n'


@pytest.mark.parametrize("path", ["t.py", "t.txt"])
def test_tilelang_gets_one_message(path):
    file = SourceFile(f"import tilelang.language as T\n{KERNEL}{KERNEL}", path)
    (found,) = check_file(file).diagnostics
    assert (found.line, found.code, found.severity) == (2, "other-language", "error")
    with pytest.raises(rx.Error, match="this is TileLang"):
        file.load()


def test_an_import_holds_only_in_its_function():
    tile = textwrap.indent(f"from tilelang import language as T\n{KERNEL}", "    ")
    assert names(f"def tile():\n{tile}{KERNEL}") == ["k"]


@pytest.mark.parametrize(
    "text",
    [
        f"with pytest.raises(Exception):\n{module(value=TYPO, indent=4)}",
        f"with (\n  a as b,\n  self.assertRaisesRegex(E, 'x'),\n):\n{relax(value=TYPO, indent=4)}",
        f"@pytest.mark.xfail(reason='x')\ndef test():\n{relax(value=TYPO, indent=4)}",
        module(value=TYPO).replace("ir_module", "ir_module(check_well_formed=False)"),
        module(value=TYPO).replace("R.function", "R.function(check_well_formed=False)"),
    ],
)
def test_a_script_that_is_meant_to_fail_is_checked_only_by_name(text):
    file = SourceFile(text + relax("other"), "t.py")
    assert check_file(file) == ([], {"meant to fail": 1, "checked": 1})
    assert [found.code for found in check_file(file, file.scripts[0].name).diagnostics] == [
        "undefined-variable"
    ]


def test_the_text_given_to_from_source_is_searched():
    direct = f'tvm.script.from_source("""\n{relax("f", TYPO)}""")\n'
    named = f'text = """\n{relax("g", TYPO)}"""\nfrom_source(text)\n'
    template = f'from_source(f"""\n{relax("h", "{value}")}""")\nexpected = """\n{relax("i", TYPO)}"""\n'
    assert problems(direct + named + template) == [f"t.py:{n}:15 undefined-variable" for n in (4, 10)]


def test_a_coding_declaration_is_honoured_and_columns_count_characters():
    text = f"# coding: latin-1\nrun()\n{relax(value=TYPO)}".replace("y =", "é =").replace("n y", "n é")
    assert problems(text.encode("latin-1")) == ["t.py:5:15 undefined-variable"]
    assert problems(b"no_script = '\xff'") == []
    with pytest.raises(rx.Error, match="t.py:1:1: encoding"):
        problems(text.encode("utf-16"))


@pytest.mark.parametrize("path", ["dump.py", "dump.txt", "dump.md", "dump.ipynb", "<stdin>"])
def test_a_dump_under_any_suffix_is_one_module(path):
    text = 'n = TypeVar("n")\n' + relax("f").replace("(3,)", "(n,)") + relax("main", "f(x)")
    file = SourceFile(text, path)
    assert list(file.load().module.functions) == ["f", "main"]
    assert not file.is_host


def test_a_notebook_reports_the_cell_and_its_line():
    text = notebook(
        cell(relax(value=TYPO), kind="markdown"),
        cell("!pip install 'tvm (nightly\n%env X=(\nfrom tvm.script import relax as Q"),
        cell("%%time\n" + relax(value=TYPO).replace("R.", "Q.") + "main?"),
    )
    assert problems(text, "n.ipynb") == ["n.ipynb:cell 3:4:15 undefined-variable"]


def test_what_a_notebook_printed_is_searched():
    dump = module(value=TYPO)
    coloured = dump.replace("class", "\x1b[32;1mclass\x1b[39;00m")
    page = (
        "<div><pre>"
        + html.escape(dump).replace("def", '<span style="color: red">def</span>')
        + "</pre></div>"
    )
    text = notebook(
        cell("print(mod)", stream("Here it's:\n" + coloured[:30]), stream(coloured[30:] + "done\n")),
        cell("mod.show()", {"data": {"text/html": [page], "text/plain": ["<IPython.core.display.HTML>"]}}),
        cell("mod", {"data": {"text/plain": dump}}),
    )
    assert problems(text, "n.ipynb") == [
        f"n.ipynb:cell {number} output:{line}:19 undefined-variable"
        for number, line in [(1, 6), (2, 5), (3, 5)]
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '{"cells": [\n{"source": "@R.function',
            "n.ipynb:2:24: bad-notebook: the notebook is not valid JSON",
        ),
        ('{"worksheets": ["@R.function"]}', "not a notebook in Jupyter's format 4"),
        ('{"cells": [{"cell_type": "code", "source": [1, "@R.function"]}]}', "not a notebook"),
    ],
)
def test_a_damaged_notebook_is_refused(text, message):
    with pytest.raises(rx.Error, match=message):
        names(text, "n.ipynb")


def test_markdown_fences_at_any_depth():
    def fenced(name, margin="", language="python"):
        return textwrap.indent(f"```{language}\n{relax(name, TYPO)}```\n", margin) + "\n"

    text = (
        "It's `@R.function`.\n\n" + fenced("a") + "1. Then\n\n" + fenced("b", "   ") + fenced("c", "> ", "")
    )
    text += fenced("left_alone", language="diff")
    text += "!!! note\n\n" + fenced("d", "    ")
    assert problems(text, "r.md") == [
        f"r.md:{at} undefined-variable" for at in ("6:15", "15:18", "22:17", "38:19")
    ]


@pytest.mark.parametrize("margin", ["", "E   ", "2026-01-02T10:00:01Z "])
def test_a_log_with_dumps(margin):
    text = f'[10:00] it\'s """ (\n{module()}[10:01] next pass\n{module(value=TYPO)}Done.\n'
    log = textwrap.indent(text, margin)
    assert names(log, "a.log") == ["Module#1", "Module#2"]
    assert problems(log, "a.log") == [f"a.log:13:{19 + len(margin)} undefined-variable"]


def test_a_dump_that_starts_within_a_line_of_a_log():
    assert problems(f"INFO:root: got {relax(value=TYPO)}", "a.log") == ["a.log:3:15 undefined-variable"]


def test_a_line_that_interrupts_a_dump_is_a_warning():
    log = "[1] start\n" + module().replace("        return", "[2] other thread\n        return")
    assert "a.log:7:1 not-searched" in problems(log, "a.log")


PIECES = [
    *(IMPORTS + TESTS).splitlines(True),
    *['"""', "'", "(", ")", "\\\n", "\n", "\t", "\f", "\r", "@", "#", "```\n", "> ", "é", "from_source("],
]


@settings(max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(["t.py", "t.md", "t.log", "t.ipynb"]))
def test_any_text_gives_located_diagnostics(text, path):
    content = notebook(cell(text, stream(text))) if path == "t.ipynb" else text
    for found in check_file(SourceFile(content, path)).diagnostics:
        assert found.code != "internal-error"
        assert 0 <= found.span.start <= found.span.end <= len(found.span.source.text)


@pytest.mark.parametrize("decorator", ["R.funtion", "T.primfunc"])
def test_a_misspelt_decorator_does_not_hide_its_script(decorator):
    assert [each.split(":")[1] for each in problems("run()\n" + relax(decorator=decorator))] == ["2"]


def test_other_decorators_of_the_dialects_mark_no_script():
    text = "".join(relax(decorator=name) for name in ("T.macro", "R.macro", "relax.transform.function_pass"))
    assert names(text) == []


@pytest.mark.parametrize(
    ("line", "problem"), [("<<<<<<< HEAD", "t.py:5:1 merge-conflict"), ("A[1] = 0", "t.py:5:1 not-searched")]
)
def test_a_line_that_cuts_a_script_short_is_reported(line, problem):
    kernel = '@T.prim_func\ndef k(A: T.Buffer((4,), "float32")):\n    A[0] = 0\n'
    assert problems(f"run()\n{kernel}{line}\n    A[2] = typo\n") == [problem]


@pytest.mark.parametrize("text", [relax() + "def f(x):\n    return x\n", module().partition("\n")[2]])
def test_a_lost_decorator_is_an_error_unless_the_file_is_python(text):
    assert problems(text, "<stdin>")[0].endswith("missing-decorator")
    assert problems(text) == []


def test_a_log_whose_first_line_looks_like_python():
    assert names("lr=0.1\n" + textwrap.indent(module(), "[0] "), "a.log") == ["Module"]


def test_assignments_that_no_dump_has_make_a_host():
    file = SourceFile(f"import numpy as np\n{module()}data = np.ones(3)\n", "t.py")
    assert file.is_host and list(file.load().module.functions) == ["main"]


def test_a_dump_with_a_mistake_gives_that_and_asks_for_no_name():
    with pytest.raises(rx.Error, match="dump.py:7:15: undefined-variable"):
        SourceFile(relax("f") + relax("g", TYPO), "dump.py").load()
