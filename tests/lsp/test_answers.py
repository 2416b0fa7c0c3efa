"""Hover, hints, completion, signature help, navigation and the outline."""

import pytest
from lsprotocol import types
from pygls.workspace import PositionCodec

from relaxscript import Diagnostic, ops
from relaxscript.lsp.analyses import _published
from relaxscript.lsp.document import Document

SCRIPT = """\
n = TypeVar("n")

@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((n, 4), "float32"), flag: R.Tensor((), "bool")):
        cls = Module
        with R.dataflow():
            total = R.sum(x, axis=1)
            left, right = R.split(x, 2, axis=1)
            kept: R.Tensor((n,), "float32") = R.exp(total)
            R.output(kept)
        if flag:
            inner = R.abs(kept)
            chosen = R.negative(inner)
        else:
            chosen = kept
        result = cls.twice(x)
        return (result, chosen)

    @R.function
    def twice(v: R.Tensor((n, 4), "float32")) -> R.Tensor((n, 4), "float32"):
        return v + v
"""
BROKEN = SCRIPT.replace("        result =", "        oops = R.add(kept, \n        result =")
MATRIX, VECTOR = 'R.Tensor((n, 4), "float32")', 'R.Tensor((n,), "float32")'
both = pytest.mark.parametrize("text", [SCRIPT, BROKEN], ids=["clean", "broken"])


def marked(text, phrase):
    assert phrase.replace("$", "") in text
    return text.replace(phrase.replace("$", ""), phrase, 1)


def typing(line, before="        result ="):
    """The script with a line that is being written."""
    return SCRIPT.replace(before, f"{before[: -len(before.lstrip())]}{line}\n{before}")


@both
@pytest.mark.parametrize(
    ("phrase", "word", "said"),
    [
        ("$total =", "total", f"total: {VECTOR}"),
        ("exp(total$)", "total", f"total: {VECTOR}"),
        ("(result, cho$sen)", "chosen", f"chosen: {VECTOR}"),
        ("($n,)", "n", "n: T.int64"),
        ("cls.tw$ice", "twice", f"twice(v: {MATRIX}) -> {MATRIX}"),
        ("def tw$ice", "twice", f"twice(v: {MATRIX}) -> {MATRIX}"),
        ("R.s$um", "R.sum", "R.sum(x, axis=None, keepdims=False)"),
        ("$R.sum", "R.sum", " ".join(ops.get("sum").summary.split())),
        ("R.s$um", "R.sum", "- `keepdims`: True or False"),
        ("ax$is=1", "axis", "an integer or a list of integers"),
        ("kept: R.Ten$sor", "R.Tensor", "R.Tensor(shape=None, dtype=None, vdevice=None, ndim=-1)"),
    ],
)
def test_hover(editor, text, phrase, word, said):
    found = editor.open(marked(text, phrase)).ask("hover")
    assert editor.under(found.range) == word
    assert said in found.contents.value


@pytest.mark.parametrize("line", ["# R.s$um of x", '"ke$pt"', "y = unkn$own", "y = R.add(to$tal,", "$"])
def test_nothing_to_say(editor, line):
    assert editor.open(typing(line)).ask("hover") is None
    assert editor.ask("definition") is None


def test_names_in_a_statement_that_does_not_parse(editor):
    assert f"kept: {VECTOR}" in editor.open(typing("y = R.add(ke$pt, ")).ask("hover").contents.value
    assert editor.ask("definition").range.start == types.Position(10, 12)
    assert editor.open(typing("y = cls.tw$ice(")).ask("definition").range.start == types.Position(22, 8)


def test_an_op_under_another_import(editor):
    text = "from tvm.script import relax as Rx\n" + SCRIPT.replace("R.sum", "Rx.s$um")
    assert "R.sum(x, " in editor.open(text).ask("hover").contents.value


@both
def test_inlay_hints(editor, text):
    hints = editor.open(text).ask("inlayHint", range=types.Range(types.Position(9, 0), types.Position(15, 0)))
    half = ': R.Tensor((n, 2), "float32")'
    assert [(text[: editor.offset(hint.position)].split()[-1], hint.label) for hint in hints] == [
        *(("left", half), ("right", half)),
        *(("inner", f": {VECTOR}"), ("chosen", f": {VECTOR}")),
    ]


@pytest.mark.parametrize(
    ("text", "offered", "withheld"),
    [
        (typing("y = R.$"), "add nn.relu Tensor dataflow", "x R.add int64"),
        (typing("y = R.nn.re$"), "relu conv2d", "add nn.relu"),
        (typing("y = T.$"), "int64 max", "add"),
        (typing("y = cls.$"), "main twice", "x add"),
        (typing("y = $"), "x flag n cls kept chosen Module R", "total inner result v twice axis="),
        (typing("$"), "x kept chosen", "total inner result"),
        (typing("y = $", "            R.output"), "x total left kept", "chosen"),
        (typing("y = $", "            chosen = R.neg"), "inner kept", "total chosen"),
        (typing("y = $", "            chosen = kept"), "kept", "inner chosen"),
        (typing("y = $", "        return v"), "v n", "x cls"),
        (typing("y = R.sum(x, $)"), "axis= keepdims= kept", "x= y"),
        (typing("y = R.sum(x, keepdims=True, a$"), "axis=", "keepdims="),
        (typing("y = R.sum(x, axis=$"), "n", "keepdims="),
        (typing("y = cls.twice($"), "x", "v="),
        (typing('y = R.astype(x, "$")'), "float16 int8", "x"),
        (typing('y: R.Tensor((2,), dtype="fl$'), "float16", "x"),
        (typing('y = R.astype(x, "int8"$)'), "", "int8 x"),
        (typing('y: R.Tensor(("$'), "", "int8 x"),
        (typing("# see R.$"), "", "add x"),
        (typing("y = in$"), "x kept", "inner"),
        (typing("y = R.astype(x, 'a(#$"), "float16", "x"),
        (typing('y = """\n(#""" + R.$'), "add", "x"),
        (typing("elif flag:\n            z = kept\n            y = $", "        else:"), "z kept", "inner"),
        ("@R.function\ndef f():\n    return $\n@R.function\ndef g():\n    return 1", "g", ""),
        ("$", "R", ""),
    ],
)
def test_completion(editor, text, offered, withheld):
    labels = {item.label for item in editor.open(text).ask("completion")}
    assert labels & {*offered.split(), *withheld.split()} == set(offered.split())


def test_completions_are_explained(editor):
    assert {item.label: item.detail for item in editor.open(typing("y = $")).ask("completion")}[
        "kept"
    ] == VECTOR
    items = {item.label: item for item in editor.open(typing("y = R.$")).ask("completion")}
    for name, record in ops.declared().items():
        assert " ".join(record.summary.split()) in items[name].documentation.value


@pytest.mark.parametrize(
    ("line", "callee", "active"),
    [
        ("y = R.sum($", "R.sum", "x"),
        ("y = R.sum(x, $)", "R.sum", "axis=None"),
        ("y = R.sum(x, [0, $", "R.sum", "axis=None"),
        ("y = R.sum(R.add(x, x), $", "R.sum", "axis=None"),
        ("y = R.sum(R.add(x, $", "R.add", "x2"),
        ("y = R.sum(x, keepdims=$", "R.sum", "keepdims=False"),
        ("y = R.sum(x, keepdims=True, $", "R.sum", None),
        ("y = R.sum(  # (a, b\n            x,\n            $", "R.sum", "axis=None"),
        ('y = R.call_packed("f(,", x, x, $', "R.call_packed", "*args"),
        ("y = R.call_tir(cls.f, (x,), out_sinfo=$", "R.call_tir", "out_ty"),
        ("y = R.nn.conv2d(x, x, 1, $", "R.nn.conv2d", "padding=[0, 0, 0, 0]"),
        ("y = R.linear(x, $", "R.linear", "weight"),
        ("y = cls.twice($", "twice", f"v: {MATRIX}"),
        ("y: R.Tensor((2, 3), $", "R.Tensor", "dtype=None"),
    ],
)
def test_signature_help(editor, line, callee, active):
    found = editor.open(typing(line)).ask("signatureHelp")
    [signature] = found.signatures
    labels = [signature.label[slice(*parameter.label)] for parameter in signature.parameters]
    assert (signature.label.partition("(")[0], [*labels, None][found.active_parameter]) == (callee, active)


@pytest.mark.parametrize("line", ["y = R.exp(x)$", "y = (x, $", "y = R.exp(\n        z = $"])
def test_no_signature_outside_a_call(editor, line):
    assert editor.open(typing(line)).ask("signatureHelp") is None


@both
@pytest.mark.parametrize(
    ("use", "definition", "count"),
    [
        ("R.sum($x", "main($x", 4),
        ("cls.$twice", "def $twice", 2),
        ("v + $v", "twice($v", 3),
        ("-> R.Tensor(($n", "$n = TypeVar", 5),
        ("result, $chosen", "$chosen = R.neg", 3),
        ("= $Module", "class $Module", 2),
        ("$cls.twice", "$cls =", 2),
    ],
)
def test_definition_and_references(editor, text, use, definition, count):
    found = editor.open(marked(text, use)).ask("definition")
    assert editor.offset(found.range.start) == marked(text, definition).index("$")
    places = editor.ask("references", context=types.ReferenceContext(True))
    assert [editor.under(place.range) for place in places] == [editor.under(found.range)] * count
    assert list(editor.ask("references", context=types.ReferenceContext(False))) == [
        p for p in places if p != found
    ]


@pytest.mark.parametrize(
    "text", [SCRIPT, BROKEN, SCRIPT.replace('"bool")):', '"bool")'), SCRIPT + '"""\ndef no():\n"""']
)
def test_outline(editor, text):
    [module] = editor.open(text).ask("documentSymbol")
    assert (module.name, module.kind) == ("Module", types.SymbolKind.Class)
    assert [(editor.under(f.selection_range), f.detail) for f in module.children] == [
        ("main", "R.function"),
        ("twice", "R.function"),
    ]
    main = editor.under(module.children[0].range)
    assert main.startswith("@R.function\n    def main") and main.endswith("return (result, chosen)")


@pytest.mark.parametrize("text", ["def \\\n", "def", "class", "@"])
def test_an_unfinished_header_is_a_syntax_error(editor, text):
    assert [found.code for found in editor.open(text).diagnostics()][:1] == ["syntax"]
    assert not editor.ask("documentSymbol")


@pytest.mark.parametrize("header", ["class M", "class M(:"])
def test_the_outline_outlives_a_broken_class_header(editor, header):
    text = f"@I.ir_module\n{header}\n    @R.function\n    def main(x: R.Tensor):\n        return x\n"
    [module] = editor.open(text).ask("documentSymbol")
    assert [editor.under(f.selection_range) for f in module.children] == ["main"]


def test_each_severity_is_published():
    snapshot = Document("untitled:a.rx", "", None, PositionCodec())
    found = [Diagnostic("code", "message", severity=severity) for severity in ("error", "warning", "note")]
    assert [_published(snapshot, one).severity.name for one in found] == ["Error", "Warning", "Information"]
