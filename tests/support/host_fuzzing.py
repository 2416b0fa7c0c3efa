"""Mutations of Python files and notebooks, and what must hold for `check` and `upgrade` on any bytes."""

import ast
import json
import re
import warnings

from support import fuzzing

import relaxscript as rx
from relaxscript.sources import SourceFile
from relaxscript.testing.checking import check_file

SEED = '''import tvm
from tvm.script import ir as I, relax as R, tir as T

SIZES = [4, 8]  # größe


@T.macro
def double(A, i):
    with T.block("double"):
        A[i] = A[i] * 2


def make(dtype, rows=4):
    """A factory."""

    @I.ir_module
    class Module:
        @T.prim_func
        def fill(A: T.Buffer[(4,), "float32"]):
            T.func_attr({"tir.noalias": True})
            for i in range(SIZES[0]):
                j = i  # bound once
                A[j] = T.float32(1)
                double(A, j)

        @R.function
        def main(x: R.Tensor((rows, "n"), dtype)):
            y = R.call_tir(Module.fill, (), out_sinfo=R.Tensor((4,), "float32"))
            return y

    return Module


@R.function
def cast(x: R.Tensor((4, 4), "float32")):
    return R.matmul(x, x, out_dtype="void")
'''
_NOISE = [
    *(b"\r\n", b"\r", b"\n", b"\t", b"\f", b"\\\n", b"\0", b"\xff", b"\xef\xbb\xbf", b"'", b'"', b'"""'),
    *(b"(", b")", b"]", b"{", b";", b":", b"@", b"f'{", b"%time ", b"\\", b"\\ud800", b"\\u000d", b"#"),
    *("é".encode(), "\u2028".encode(), "😀".encode(), b"\n# coding: latin-1\n", b"\\n", b"null"),
]  # fmt: skip
_JSON_VALUES = [None, 1, "", "x", [], {}, [1], [[]], [""], {"text": 1}, [{"data": []}]]
_BLOCK_START = re.compile(r"\n\n\n(?=\S)")


def shortened(text, random):
    """The imports and a few other top-level blocks, so that a large file is quick to try."""
    first, *blocks = _BLOCK_START.split(text)
    start = random.randrange(len(blocks) or 1)
    return [first, *blocks[start : start + 4]]


def python_file(text, other, random):
    code = fuzzing.mutate("\n\n\n".join(shortened(text, random)), other, random)
    return _as_saved(code, random)


def notebook(text, other, random):
    blocks = shortened(text, random)
    index = random.randrange(len(blocks))
    blocks[index] = fuzzing.mutate(blocks[index], other, random)
    cells = [_cell(block, random.choice(blocks), random) for block in blocks]
    if random.random() < 0.1:
        cell = random.choice(cells)
        cell[random.choice(list(cell))] = random.choice(_JSON_VALUES)
    layout = {"indent": random.choice([None, 1]), "ensure_ascii": random.random() < 0.5}
    return _as_saved(json.dumps({"cells": cells, "nbformat": 4}, **layout), random)


def _cell(code, printed, random):
    code = code.replace("\n", "\r\n") if random.random() < 0.1 else code
    outputs = [{"text": printed.splitlines(True)}, {"data": {"text/html": f"<pre>{printed}</pre>"}}]
    return {
        "cell_type": "code",
        "source": random.choice([code, code.splitlines(True), code.splitlines(True)]),
        "outputs": random.sample(outputs, random.choice([0, 0, 1])),
    }


def _as_saved(text, random):
    content = text.encode()
    for old, new in ((b"\n", b"\r\n"), (b"    ", b"\t")):
        if random.random() < 0.15:
            content = content.replace(old, new, random.choice([-1, -1, 20]))
    if random.random() < 0.3:
        at = random.randrange(len(content) + 1)
        content = content[:at] + random.choice(_NOISE) + content[at + random.choice([0, 0, 1]) :]
    return b"\xef\xbb\xbf" * (random.random() < 0.1) + content


def check(content, filename):
    """Whether `upgrade` changes the file. Errors must have places, and nothing may be lost."""
    try:
        assert all(found.span and str(found) for found in check_file(SourceFile(content, filename), None)[0])
        result = rx.upgrade(content, filename)
    except rx.Error as error:
        assert error.diagnostics and all(found.span for found in error.diagnostics) and str(error)
        return False
    assert all(found.span and str(found) for found in result.left + result.left_in_old_file)
    new = result.file.content
    if not result.changes:
        assert new == content, "the file changed with no word"
        return False
    assert not rx.upgrade(new, filename).changes, "a second run changes more"
    assert new.startswith(b"\xef\xbb\xbf") == content.startswith(b"\xef\xbb\xbf")
    edits = [edit.span for change in result.changes for edit in change.fix]
    if filename.endswith(".py"):
        _require_rest_kept(content, new, edits)
        return True
    before, after = json.loads(content), json.loads(new)
    for number in {span.source.cell.number for span in edits}:
        codes = ("".join(each["cells"][number - 1].pop("source")) for each in (before, after))
        own = [span for span in edits if span.source.cell.number == number]
        _require_rest_kept(*(code.encode("utf-8", "surrogatepass") for code in codes), own)
    assert before == after, "more than the edited cells' code changed"
    return True


def _require_rest_kept(old, new, edits):
    """Each line without an edit is still there, in order, and Python that parsed still does."""
    edited = set()
    for span in edits:
        first = span.source.text.count("\n", 0, span.start)
        edited.update(range(first, first + span.text.count("\n") + 1))
    remaining = iter(new.splitlines(True))
    kept = (line for index, line in enumerate(old.splitlines(True)) if index not in edited)
    assert all(line in remaining for line in kept), "a line without an edit changed"
    assert _is_python(new) or not _is_python(old), "the result is no longer Python"


def _is_python(code):
    try:
        with warnings.catch_warnings(action="ignore"):
            return bool(ast.parse(code))
    except (SyntaxError, ValueError):
        return False
