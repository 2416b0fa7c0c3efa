import pytest
from lsprotocol import types

KERNEL = """\
@T.prim_func
def {name}(A: T.Buffer((4,), "float32")):
    with T.{mark}block("b"):
        A[0] = 1.0  # café
"""
UPGRADED = KERNEL.replace("prim_func", "prim_func(s_tir=True)").replace("{mark}", "s")


def fixes(editor):
    """What each fix at the cursor makes of the text, by its title."""
    at = types.Range(editor.cursor, editor.cursor)
    offered = editor.ask("codeAction", range=at, context=types.CodeActionContext([]))
    assert {action.kind for action in offered} <= {"quickfix"}
    return {action.title: editor.edited(action.edit.changes[editor.document.uri]) for action in offered}


@pytest.mark.parametrize(
    ("wrong", "right", "line"),
    [
        ("R.nn.rlu", "R.nn.relu", "R.nn.rlu(data)"),
        ("R.cat", "R.concat", "R.cat((data, data))"),
        ("dta", "data", "R.add(data, dta)"),
        ("axs", "axis", "R.sum(data, axs=0)"),
    ],
)
def test_a_suggested_name_is_a_fix(editor, wrong, right, line):
    editor.open(f'@R.function\ndef main(data: R.Tensor((4,), "float32")):\n    return ${line}\n')
    assert fixes(editor) == {f"Change `{wrong}` to `{right}`": editor.text.replace(wrong, right)}


def test_an_outdated_line_offers_the_upgrade(editor):
    editor.open(KERNEL.format(name="f", mark="$"))
    assert fixes(editor) == {"Upgrade the file to TVM 0.27": UPGRADED.format(name="f")}


def test_other_lines_offer_nothing(editor):
    assert fixes(editor.open(KERNEL.format(name="f", mark="").replace("1.0", "$1.0"))) == {}


def test_in_python_one_script_can_be_upgraded_alone(editor):
    head, first = "from tvm.script import tir as T\nprint(1)\n", KERNEL.format(name="f", mark="")
    editor.open(head + first + KERNEL.format(name="g", mark="$"), language="python")
    both = UPGRADED.format(name="f") + UPGRADED.format(name="g")
    assert fixes(editor) == {
        "Upgrade `g` to TVM 0.27": head + first + UPGRADED.format(name="g"),
        "Upgrade the file to TVM 0.27": head.replace("tir", "tirx") + both,
    }
