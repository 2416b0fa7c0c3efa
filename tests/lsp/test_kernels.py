"""The same answers inside TIR."""

import pytest

from relaxscript.lsp import glossary, vocabulary

KERNEL = """\
@T.prim_func
def f(a: T.handle, B: T.Buffer((T.int64(8),), "float32")):
    n = T.int64()
    A = T.match_buffer(a, (n, 8), "float32", scope="shared")
    for unused in range(2):
        B[unused] = T.exp(B[unused])
    for i, j in T.grid(n, 8):
        with T.sblock("sum"):
            vi, vj = T.axis.remap("RS", [i, j])
            B[vj] += A[vi, vj]
"""


@pytest.mark.parametrize(
    ("phrase", "said"),
    [
        ("$A[vi", 'A: T.Buffer((n, 8), "float32", scope="shared")'),
        ("$B[vj", 'B: T.Buffer((8,), "float32")'),
        ("($a,", "a: T.handle"),
        ("A[$vi", "vi: T.int64"),
        ("def $f", 'B: T.Buffer((8,), "float32"))'),
        ("T.gr$id", "Nested serial loops"),
        ("T.e$xp", "T.exp(x1)"),
        ("T.prim_$func", "T.prim_func(private=False, s_tir=False)"),
        ("ran$ge", "range(start, stop=None"),
    ],
)
@pytest.mark.parametrize("last_line", ["", "            B[vj] = (\n"])
def test_hover(editor, phrase, said, last_line):
    text = KERNEL.replace(phrase.replace("$", ""), phrase, 1) + last_line
    assert said in editor.open(text).ask("hover").contents.value


@pytest.mark.parametrize(
    ("line", "offered", "withheld"),
    [
        ("            B[$", "A B n i j vi vj", "unused"),
        ("    B[$", "A B n", "i vi unused"),
        ("    T.$", "grid axis.remap exp float32", "Tensor"),
        ("    T.axis.$", "spatial reduce remap", "grid"),
        ('    C = T.alloc_buffer((2,), "$', "float16", "A"),
    ],
)
def test_completion(editor, line, offered, withheld):
    labels = {item.label for item in editor.open(f"{KERNEL}{line}\n").ask("completion")}
    assert labels & {*offered.split(), *withheld.split()} == set(offered.split())


def test_the_glossary_names_only_builtins():
    assert {*glossary.SUMMARIES, *glossary.PARAMETERS} <= vocabulary.builtins().keys()
