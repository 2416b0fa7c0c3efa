"""One table for the three highlighters, each run by its real engine."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename, guess_lexer, guess_lexer_for_filename
from pygments.token import Error
from support.engines import EXTENSION, ROOT, require, require_npm_package

from relaxscript import ops
from relaxscript.ir import dtypes

HERE = Path(__file__).parent

# What each engine calls a kind: TextMate, Pygments, Vim.
KINDS = {
    "op": ("support.function.op", "Name.Builtin", "relaxOp"),
    "type": ("support.type", "Name.Class", "relaxType"),
    "dtype": ("storage.type.dtype", "Keyword.Type", "relaxDtype"),
    "tir": ("variable.other.constant.tir", "Name.Constant", "relaxTir"),
    "structure": ("keyword.control.structure", "Keyword", "relaxKeyword"),
    "keyword": ("keyword.control", "Keyword", "relaxKeyword"),
    "decorator": ("keyword.control.decorator", "Name.Decorator", "relaxDecorator"),
    "function": ("entity.name.function", "Name.Function", "relaxDefinition"),
    "class": ("entity.name.type.class", "Name.Namespace", "relaxDefinition"),
    "constant": ("constant.language", "Keyword.Constant", "relaxConstant"),
    "number": ("constant.numeric", "Literal.Number", "relaxNumber"),
    "string": ("string.quoted.single", "Literal.String", "relaxString"),
    "docstring": ("string.quoted.triple", "Literal.String", "relaxString"),
    "comment": ("comment.line.number-sign", "Comment.Single", "relaxComment"),
    "name": ("source", "Name", ""),
}
BINDING = 'lv1: R.Tensor((n, 4), dtype="float32") = R.nn.relu(x)  # R.add "'
KERNEL = '@T.prim_func\ndef f(A: T.Buffer((T.int64(2),), "int8x4")):\n    vi = T.axis.spatial(2, i)'
# A text, the first place in it of a word, and that word's kind.
CASES = [
    (BINDING, "lv1", "name"),
    (BINDING, "R.Tensor", "type"),
    (BINDING, "4", "number"),
    (BINDING, '"float32"', "dtype"),
    (BINDING, "R.nn.relu", "op"),
    (BINDING, '# R.add "', "comment"),
    (KERNEL, "@T.prim_func", "decorator"),
    (KERNEL, "T.Buffer", "type"),
    (KERNEL, "T.int64", "dtype"),
    (KERNEL, '"int8x4"', "dtype"),
    (KERNEL, "T.axis.spatial", "tir"),
    ("    @R.function(pure=False)", "@R.function", "decorator"),
    ("    @R.function(pure=False)", "False", "constant"),
    ("y = x @R.exp(w)", "R.exp", "op"),
    ("def main(x):", "def", "keyword"),
    ("def main(x):", "main", "function"),
    ("class Module:", "Module", "class"),
    ("with R.dataflow():", "R.dataflow", "structure"),
    ("R.output(y)", "R.output", "structure"),
    ("I.module_attrs({})", "I.module_attrs", "structure"),
    ('n = TypeVar("n")', "TypeVar", "type"),
    ("y = R.tensor_to_shape(x)", "R.tensor_to_shape", "op"),
    ("T.bool_or(x)", "T.bool_or", "tir"),
    ("LR.add(x)", "LR.add", "name"),
    ("cls.R.add(x)", "cls.R.add", "name"),
    ("format = index", "format", "name"),
    ("é2 = x", "é2", "name"),
    ("f('bfloat16')", "'bfloat16'", "dtype"),
    ('f("float32 or so")', '"float32 or so"', "string"),
    ('f("a # b", R.exp)', "# b", "string"),
    (r'f("a\"", R.exp)', "R.exp", "op"),
    (r'f("a\\", R.exp)', "R.exp", "op"),
    ('f("", R.exp)', "R.exp", "op"),
    ('f("😀", R.exp)', "R.exp", "op"),
    ('x = "left open\ny = R.exp(x)', "R.exp", "op"),
    ('"""One "int8"\nR.add "two" """\nR.exp(x)', "R.add", "docstring"),
    ('"""One "int8"\nR.add "two" """\nR.exp(x)', '"int8"', "docstring"),
    ('"""One "int8"\nR.add "two" """\nR.exp(x)', "R.exp", "op"),
    *((f"f({number})", number, "number") for number in ("1e-05", "0.5", ".5", "0xFF", "1_000")),
    *((f'f("{dtype}")', f'"{dtype}"', "dtype") for dtype in dtypes.COMMON + dtypes.SMALL_FLOATS),
]
EVERY_OP = " ".join(f"R.{name}" for name in ops.declared())
TEXTS = [*dict.fromkeys(text for text, _, _ in CASES), EVERY_OP.replace(" ", "\n")]


def textmate(folder):
    require_npm_package("vscode-textmate")
    command = ["node", HERE / "textmate.js", ROOT / "grammar" / "relax.tmLanguage.json"]
    environment = os.environ | {"NODE_PATH": str(EXTENSION / "node_modules")}
    found = json.loads(subprocess.check_output(command, input=json.dumps(TEXTS).encode(), env=environment))
    return [[scope.removesuffix(".relaxscript") for scope in scopes] for scopes in found]


def pygments(folder):
    lexer = get_lexer_by_name("relaxscript")
    return [[".".join(kind) for kind, word in lexer.get_tokens(text) for _ in word] for text in TEXTS]


def run_vim(folder, *arguments):
    require(shutil.which("vim"), "Vim")
    setup = (
        f"set encoding=utf-8 runtimepath^={ROOT / 'editors' / 'vim'} | filetype plugin indent on | syntax on"
    )
    command = ["vim", "-Nnes", "-u", "NONE", "-i", "NONE", "--cmd", setup, *arguments]
    subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, check=True, timeout=120)


def vim(folder):
    paths = [folder / f"{index}.rx" for index in range(len(TEXTS))]
    for path, text in zip(paths, TEXTS, strict=True):
        path.write_text(text, "utf-8")
    run_vim(folder, "-S", HERE / "groups.vim", *paths)
    return json.loads((folder / "groups.json").read_text())


ENGINES = [textmate, pygments, vim]


@pytest.fixture(scope="module", params=ENGINES)
def engine(request, tmp_path_factory):
    """The engine's name for each character of each text, and its name for each kind."""
    found = dict(zip(TEXTS, request.param(tmp_path_factory.mktemp("texts")), strict=True))
    return found, {kind: names[ENGINES.index(request.param)] for kind, names in KINDS.items()}


@pytest.mark.parametrize(("text", "word", "kind"), CASES)
def test_a_word_has_its_kind(engine, text, word, kind):
    found, names = engine
    start = text.index(word)
    assert set(found[text][start : start + len(word)]) == {names[kind]}


def test_every_op_is_an_op(engine):
    found, names = engine
    assert {name for name, letter in zip(found[TEXTS[-1]], EVERY_OP, strict=False) if letter != " "} == {
        names["op"]
    }


def test_vim_indents_and_comments(tmp_path):
    run_vim(
        tmp_path,
        "-c",
        "execute \"normal! idef f():\\<CR>\" . printf(&commentstring, 'x')",
        "-c",
        "wq",
        "a.rx",
    )
    assert (tmp_path / "a.rx").read_text() == "def f():\n    # x\n"


@pytest.mark.parametrize("text", [KERNEL, BINDING, "@R.function\ndef f():\n    if x: # say hello; then do\n"])
def test_pygments_prefers_us_to_rexx(text):
    lexers = [
        get_lexer_for_filename("a.rx"),
        get_lexer_for_filename("a.rx", text),
        guess_lexer_for_filename("a.rx", text),
    ]
    assert {lexer.name for lexer in lexers} == {"Relax script"}


def test_pygments_leaves_other_languages_alone():
    assert get_lexer_for_filename("a.rx", "/* REXX */\nsay 'hello'").name == "Rexx"
    assert guess_lexer("#!/usr/bin/env python\nprint(1)").name == "Python"


def test_pygments_loses_and_refuses_nothing():
    for text in TEXTS:
        tokens = list(get_lexer_by_name("relaxscript").get_tokens(text))
        assert "".join(word for _, word in tokens) == text + "\n"
        assert Error not in dict(tokens)


@pytest.mark.parametrize("background", ["light", "dark"])
def test_the_default_colours_of_vim_differ(tmp_path, background):
    groups = [KINDS[kind][2] for kind in ("op", "type", "dtype", "tir")]
    colours = f"map({groups}, \"synIDattr(synIDtrans(hlID(v:val)), 'fg', 'gui')\")"
    run_vim(tmp_path, "-c", f"set background={background} | call writefile({colours}, 'out') | q", "a.rx")
    assert len(set((tmp_path / "out").read_text().split())) == len(groups)
